"""`rart review`."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..data.errors import InputError, suggest
from ..data.progress import note
from .options import (
    FOLDER,
    NEW_FILE,
    PORT,
    SOURCE,
    command,
    criteria_option,
    host_option,
    project,
    reading_options,
)
from .output import say, warn

if TYPE_CHECKING:
    from ..data.readers.read_options import ReadOptions
    from ..lifecycle.labelling.batch import Batch


@click.command()
@click.argument("file", type=SOURCE)
@click.option(
    "--rater",
    "raters",
    metavar="NAME",
    multiple=True,
    help="A rater, who gets a private link. Repeat it, or give A,B,C.",
)
@criteria_option
@click.option("--out", type=NEW_FILE, help="The ratings. By default FILE.ratings.jsonl.")
@host_option
@click.option("--port", type=PORT, default=8322, show_default=True, help="The port to listen on.")
@click.option(
    "--label-studio",
    type=FOLDER,
    help="Write tasks and a config for Label Studio to this folder, and serve no page.",
)
@reading_options()
def review(
    file: Path,
    raters: tuple[str, ...],
    criteria: tuple[str, ...],
    out: Path | None,
    host: str,
    port: int,
    label_studio: Path | None,
    reading: "ReadOptions",
) -> None:
    """Serve a web page on which people rate the items in a file.

    FILE may also hold the pairs of reasons that `meta-check --draw` wrote.
    With two raters or more, or with ties.jsonl, you get your own link to settle disagreements.
    """
    import getpass
    import socket

    from ..data.rows import normal_name
    from ..lifecycle.labelling.batch import Batch, followed
    from ..lifecycle.labelling.ratings import Ratings
    from ..web.guards import is_loopback, listen, run_server
    from ..web.review import owner_token, private_links, review_service

    opened = project()
    read = partial(Batch.read, opened, file, reading, criteria)
    batch = read()
    for name in sorted(batch.unguided):
        note(
            f"`{name}` has no guideline yet, so raters go by their own judgement."
            f"{suggest(name, opened.guidelines())}"
        )
    for caution in batch.cautions:
        note(caution)
    if label_studio:
        return _write_tasks(batch, file, label_studio)
    names = [normal_name(name) for given in raters for name in given.split(",") if name.strip()]
    out = out or (file if file.exists() else Path(file.name)).with_suffix(".ratings.jsonl")
    with Ratings.open(out) as ratings:
        rated = {key for _, key in ratings.given}
        if opened.settings.labels.map and rated and not rated & batch.items.keys():
            # Its rating may have begun before the map was set. Then it goes on with those texts.
            with suppress(InputError):
                if rated & (begun := read(mapped=False)).items.keys():
                    batch, read = begun, partial(read, mapped=False)
        only_ties = batch.tied.keys() == batch.items.keys()
        links = private_links(opened, out, names or [getpass.getuser()] * (not only_ties))
        several = batch.tied or (len({*links.values(), *ratings.raters}) > 1 and not batch.pairs)
        owners = {owner_token(opened, out): getpass.getuser()} if several else {}
        listener, url = listen(host, port)
        if host in ("0.0.0.0", "::"):
            url = f"http://{socket.gethostname()}:{listener.getsockname()[1]}"
        for token, name in links.items():
            done = sum((name, key) in ratings.given for key in batch.items)
            say(f"{name} ({done} of {len(batch.items)} rated): {url}/{token}/")
        for token in owners:
            say(f"For you alone, to follow the raters and settle disagreements: {url}/{token}/")
        if not is_loopback(host):
            warn("links and items travel as plain HTTP. Use a network that you trust, or a tunnel.")
        then = _next_command(batch, file, out, settles=bool(owners))
        say(f"Each answer is saved to {out}. Ctrl-C stops the page. Then: {then}")
        current = followed(file, batch, read, ratings)
        app = review_service(current, ratings, links, local_only=is_loopback(host), owners=owners)
        try:
            return run_server(app, listener)
        finally:
            # The file may have been corrected since the last rater left.
            current()


def _next_command(batch: "Batch", file: Path, ratings: Path, *, settles: bool = False) -> str:
    from ..lifecycle.monitor.sample import verdicts_beside

    if batch.pairs:
        return command("meta-check", ratings)
    if not (verdicts := verdicts_beside(file)).is_file():
        # A settlement is meant to replace whatever label its row has been given meanwhile.
        return command("labels", "add", ratings, *["--relabel"] * settles)
    elsewhere = verdicts != verdicts_beside(ratings)
    return command("monitor", "drift", ratings, *("--verdicts", verdicts) * elsewhere)


def _write_tasks(batch: "Batch", file: Path, folder: Path) -> None:
    from ..data.destinations import TASK_CONFIG, TASKS, check_destination
    from ..data.files import to_json, write_text
    from ..web.review_studio import studio_config, studio_tasks

    config, tasks = studio_config(batch), studio_tasks(batch)
    check_destination(folder / "tasks.json", TASKS)
    check_destination(folder / "config.xml", TASK_CONFIG)
    write_text(folder / "tasks.json", to_json(tasks, indent=1))
    write_text(folder / "config.xml", config)
    say(f"Wrote {len(tasks)} tasks to {folder / 'tasks.json'}, and {folder / 'config.xml'}.")
    say("In a Label Studio project, use the config as the labeling interface. Import the tasks.")
    then = _next_command(batch, file, Path("EXPORT"))
    say(f"Once they are rated, export JSON or CSV. Then: {then}")
