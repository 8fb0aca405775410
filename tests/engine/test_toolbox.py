import json
from typing import Annotated, Literal

import pytest

from chi.config.load import Config
from chi.core.errors import ToolError
from chi.core.messages import ToolCall
from chi.engine.tool import tool
from chi.engine.toolbox import Toolbox
from chi.features.catalogue import builtin_tools


@tool(rare=True)
def paint(
    ctx,
    wall: Annotated[str, "which one"],
    coats: int = 1,
    matte: bool = False,
    colours: list[Literal["red", "blue"]] | None = None,
):
    """Paint a wall.

    Args:
        coats: how many,
            at most
    """


def resolve(name, arguments):
    _, call = Toolbox([paint]).resolve(ToolCall("1", name, arguments))
    return call.name, call.arguments


def test_a_signature_and_a_docstring_make_the_schema():
    assert paint.spec.description == "Paint a wall."
    assert paint.spec.parameters == {
        "type": "object",
        "properties": {
            "wall": {"type": "string", "description": "which one"},
            "coats": {"type": "integer", "description": "how many, at most"},
            "matte": {"type": "boolean"},
            "colours": {"type": "array", "items": {"type": "string", "enum": ["red", "blue"]}},
        },
        "required": ["wall"],
    }


def test_sloppy_arguments_are_understood():
    sloppy = {"wall": 4, "coats": "2.0", "matte": "True", "colours": '["red"]'}
    clean = {"wall": "4", "coats": 2, "matte": True, "colours": ["red"]}
    assert resolve("paint", sloppy) == ("paint", clean)
    assert resolve("paint", {"wall": "a", "coats": "", "matte": None}) == ("paint", {"wall": "a"})


def test_the_dispatcher_takes_arguments_in_any_shape():
    for shape in ({"arguments": {"wall": "a"}}, {"arguments": '{"wall": "a"}'}, {"wall": "a"}):
        assert resolve("more_tools", {"name": "paint"} | shape) == ("paint", {"wall": "a"})


def test_every_problem_is_listed_with_the_right_form():
    with pytest.raises(ToolError) as error:
        resolve("paint", {"walls": "a", "coats": 1.5, "matte": "no", "colours": ["green"]})
    assert str(error.value) == (
        "unknown argument 'walls' (use 'wall'); 'coats' must be a whole number, not 1.5; "
        "'matte' must be true or false, not \"no\"; 'colours' must be a list, each item one of "
        "red, blue, not [\"green\"]; 'wall' is missing. "
        "Call it as paint(wall, coats?, matte?, colours?)"
    )
    with pytest.raises(ToolError, match=r"unknown tool 'Pain'; did you mean paint\?"):
        resolve("Pain", {})
    with pytest.raises(ToolError, match="not a JSON object"):
        resolve("paint", '{"wall": ')


def test_built_in_schemas_stay_small_and_name_every_tool():
    tools = builtin_tools(Config())
    wire = [{"type": "function", "function": spec.to_json()} for spec in tools.specs()]
    text = json.dumps(wire, separators=(",", ":"))
    assert len(text) <= 4700
    assert all(each.name in text for each in tools)


def test_descriptions_of_commands_can_be_turned_off():
    execute = builtin_tools(Config({"execute": {"description": False}})).specs()[0]
    assert list(execute.parameters["properties"]) == ["command", "cwd", "timeout"]
