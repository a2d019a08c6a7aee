"""The `rart` command, and the one place where errors become messages."""

import gc
import os
import sys
from pathlib import Path

import click

from ..data.errors import RartError
from ..data.progress import note
from .compare import compare
from .evaluate import evaluate
from .experiment import experiment
from .gate import gate, serve
from .labels import labels
from .measure import measure
from .meta_check import meta_check
from .monitor import monitor
from .project import demo, init, status, ui
from .review import review
from .rubric import export, rubric
from .scorecard import scorecard
from .tune import tune

JOBS: dict[str, list[click.Command]] = {
    "Start here": [demo, init, status],
    "Tune a judge": [labels, tune, rubric, export],
    "Measure": [evaluate, measure, compare, ui],
    "Use it in production": [gate, serve, monitor],
    "Collect people's ratings": [review, meta_check],
    "Other tools": [scorecard, experiment],
}


class _ByJob(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for job, commands in JOBS.items():
            with formatter.section(job):
                formatter.write_dl(
                    [(f"{c.name:{width}}", c.get_short_help_str(limit=200)) for c in commands]
                )


@click.group(
    cls=_ByJob,
    commands=[command for commands in JOBS.values() for command in commands],
    epilog="`rart status` says what to run next. `rart COMMAND --help` lists a command's options.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option(
    "-C",
    "folder",
    metavar="DIR",
    default=".",
    type=click.Path(file_okay=False, path_type=Path),
    help="The project's folder. Other paths still start from the working folder.",
)
@click.version_option(package_name="rart")
@click.pass_context
def rart(context: click.Context, folder: Path) -> None:
    """Tune an LLM judge to agree with people's labels, and with their reasons.

    The usual path: init, labels add, tune, rubric approve, and then export or gate.
    """
    context.obj = folder


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(encoding="utf-8", errors="backslashreplace")
    # By default the collector walks every row that is held, again and again, as a file is read.
    gc.set_threshold(50_000)
    code = run(sys.argv[1:])
    # Its last walk, over all that was imported, would be a fifth of a short command's time.
    gc.freeze()
    sys.exit(code)


def run(arguments: list[str]) -> int:
    """Run a command, and give its exit code."""
    try:
        return rart.main(arguments, "rart", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        return 2
    except click.Abort:
        return _fail("Interrupted. Finished calls are kept: run the command again to go on.", 3)
    except Exception as error:
        if os.environ.get("RART_DEBUG") or not (known := _explained(error)):
            raise
        return _fail(*known)


def _explained(error: Exception) -> tuple[str, int] | None:
    if isinstance(error, RartError):
        return str(error), error.exit_code
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'A file'}: {error.strerror}. Check the path and the disk.", 2
    if type(error).__module__.startswith(("mlflow", "sqlalchemy", "sqlite3")):
        cause = str(error).partition("\n")[0][:300]
        return f"The store cannot be used: {cause}. Check .rart/, or your MLflow server.", 3
    return None


def _fail(message: str, code: int) -> int:

    note(f"rart: {message}")
    return code
