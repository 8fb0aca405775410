import pexpect

from tests.support.harness import CHI
from tests.support.plugins import install, write_bundle

CLI = """
import asyncio
import click
from chi.plugin import standalone
from .words import LABEL

async def deploy(args, ctx):
    with ctx.progress(LABEL) as tree:
        tree.child("upload \\x1b[31m[bold]", "3 files").done()
        ctx.notify("almost there")
        return 0 if await ctx.approve("Go live?") else 7

def crash(args, ctx):
    return ctx.steer("no session") if args else 1 / 0

@click.command()
@click.option("--model")
def which(model):
    async def main():
        async with standalone("ship", model=model) as ctx:
            click.echo(ctx.model)
    asyncio.run(main())
"""


def install_ship(tmp_path):
    files = {"cli.py": CLI, "words.py": "LABEL = 'deploying'"}
    subcommands = {name: f"cli:{name}" for name in ("deploy", "crash", "which")}
    install(write_bundle(tmp_path / "ship", files, subcommands=subcommands))


def test_in_a_script_nobody_is_asked_and_failures_are_plain(chi, tmp_path):
    install_ship(tmp_path)

    assert chi.run("deploy") == (7, "", "ship> almost there\n")
    assert chi.run("which", "--model", "test:other").out == "test:other\n"
    crashed = chi.run("crash")
    assert crashed.code == 1 and "plugin ship failed: ZeroDivisionError" in crashed.err
    assert "ctx.steer needs a session" in chi.run("crash", "--anyway").err


def test_with_no_model_configured_it_finds_one_as_a_first_run_does(chi, tmp_path):
    install_ship(tmp_path)
    (chi.config_dir / "config.yml").unlink()

    found = chi.run("which", env={"CHI_DISCOVERY_PORTS": str(chi.server.port)})

    assert (found.code, found.out) == (0, f"local-{chi.server.port}:mock\n")


def test_at_a_terminal_it_asks_and_draws_its_tree(chi, tmp_path):
    install_ship(tmp_path)

    with pexpect.spawn(CHI, ["deploy"], encoding="utf-8", timeout=60) as terminal:
        terminal.expect_exact("Go live?")
        terminal.sendline("maybe")
        terminal.expect_exact("no option 'maybe'")
        terminal.sendline("y")
        rest = terminal.read()

    assert terminal.exitstatus == 0
    assert "deploying" in rest and "upload [bold]" in rest and "3 files" in rest
