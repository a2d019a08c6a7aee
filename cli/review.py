"""`rart review`."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..data.errors import InputError, suggest
from .read_options import SOURCE, reading_options
from .shared import FOLDER, NEW_FILE, PORT, command, project

if TYPE_CHECKING:
    from ..data.read_options import ReadOptions
    from ..lifecycle.batch import Batch


@click.command()
@click.argument("file", type=SOURCE)
@click.option("--rater", "raters", metavar="NAME", multiple=True, help="Each gets a private link.")
@click.option("--criterion", "criteria", multiple=True, help="By default, every criterion.")
@click.option("--out", type=NEW_FILE, help="The ratings. By default FILE.ratings.jsonl.")
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=PORT, default=8322, show_default=True)
@click.option("--label-studio", type=FOLDER, help="Serve nothing; write tasks and a config here.")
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
    """Serve a page on which people rate FILE's items, or its pairs of reasons.

    With two raters or more, you get a link of your own to settle their disagreements.
    """
    import getpass
    import socket

    from ..data.progress import note
    from ..data.rows import normal_name
    from ..lifecycle.batch import Batch, Ratings
    from ..web.guards import is_loopback, listen, run_server
    from ..web.review import owner_token, private_links, review_service
    from .output import say, warn

    opened = project()
    batch = Batch.read(opened, file, reading, criteria)
    for name in sorted(batch.unguided):
        note(
            f"`{name}` has no guideline yet, so raters go by their own judgement."
            f"{suggest(name, opened.guidelines())}"
        )
    if label_studio:
        return _write_tasks(batch, label_studio)
    names = [normal_name(name) for given in raters for name in given.split(",") if name.strip()]
    out = out or (file if file.exists() else Path(file.name)).with_suffix(".ratings.jsonl")
    with Ratings.open(out) as ratings:
        rated = {key for _, key in ratings.given}
        if opened.settings.labels.map and rated and not rated & batch.items.keys():
            # Its rating may have begun before the map was set. Then it goes on with those texts.
            with suppress(InputError):
                begun = Batch.read(opened, file, reading, criteria, mapped=False)
                batch = begun if rated & begun.items.keys() else batch
        links = private_links(opened, out, names or [getpass.getuser()])
        several = len({*links.values(), *ratings.raters}) > 1 and not batch.pairs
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
        then = command("meta-check", out) if batch.pairs else command("labels", "add", out)
        say(f"Each answer is saved to {out}. Ctrl-C stops the page. Then: {then}")
        app = review_service(batch, ratings, links, local_only=is_loopback(host), owners=owners)
        return run_server(app, listener)


def _write_tasks(batch: "Batch", folder: Path) -> None:
    from ..data.destinations import TASK_CONFIG, TASKS, check_destination
    from ..data.files import to_json, write_text
    from ..data.formats.label_studio import CONFIG, task
    from .output import say

    if batch.pairs:
        raise InputError("Pairs of reasons are rated on rart's own page. Leave out --label-studio.")
    for name in batch.criteria:
        if not batch.shape(name).scale.binary:
            raise InputError(
                f"The Label Studio config asks for PASS or FAIL, and `{name}` has another scale. "
                "Leave out --label-studio to rate it on rart's own page."
            )
    guidelines = {name: batch.guideline(name) for name in batch.criteria}
    tasks = [task(item, *guidelines[item["criterion"]]) for item in batch.items.values()]
    check_destination(folder / "tasks.json", TASKS)
    check_destination(folder / "config.xml", TASK_CONFIG)
    write_text(folder / "tasks.json", to_json(tasks, indent=1))
    write_text(folder / "config.xml", CONFIG)
    say(f"Wrote {len(tasks)} tasks to {folder / 'tasks.json'}, and {folder / 'config.xml'}.")
    say("Label Studio's JSON or CSV export goes to `rart labels add` as it is.")
