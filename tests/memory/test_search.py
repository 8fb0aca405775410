import pytest
from hypothesis import given
from hypothesis import strategies as st

from chi.memory import changes
from chi.memory.library import MemoryLibrary
from chi.memory.search import search
from tests.support.memories import put


@pytest.fixture
def library(workspace, project, config):
    put(project, "release", "Deploys go to staging first, with `make ship`.")
    put(project, "staging", "A box under the stairs.")
    put(project, "tea", "他喜欢绿茶。 Written in C++ at the Café.")
    put(project, "private", "staging password")
    put(project, "skills/pdf/SKILL", "---\ndescription: Forms\n---\nFlatten widgets")
    changes.save(project, "style", "Tabs.", "indentation habits", config)
    return MemoryLibrary(workspace, ["private"])


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("staging", ["staging", "release"]),
        ("DEPLOYING staging", ["release"]),
        ("where do deploys happen?", ["release"]),
        ("indentation", ["style"]),
        ("绿茶", ["tea"]),
        ("++", ["tea"]),
        ("cafe", ["tea"]),
        ("widget", ["pdf"]),
        ("password", []),
    ],
)
def test_search(library, query, found):
    assert [hit.memory.name for hit in search(library, query, "project")] == found


def test_a_hit_shows_where_the_words_are(library):
    (hit,) = search(library, "ship", "project")
    assert str(hit) == "release (project): Deploys go to staging first, with `make ship`."


@given(st.lists(st.sampled_from(['"', "*", "(", "-", ":", "^", "NEAR", "NOT", "_", " "])))
def test_query_syntax_is_only_text(library, noise):
    hits = search(library, "".join(noise) + " stairs", "project")
    assert "staging" in [hit.memory.name for hit in hits]
