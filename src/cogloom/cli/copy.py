import click

from cogloom.cli.output import common_options, print_json_or_text
from cogloom.util.errors import InputError
from cogloom.util.values import counted

_NOUNS = {"runs": "run", "memories": "remembered item", "evals": "eval"}


@click.command("copy")
@common_options
def command(as_json: bool) -> None:
    """Copy the data folder into the shared stores that COGLOOM_DATABASE and COGLOOM_CHROMA name."""
    from cogloom.memory.store import Store
    from cogloom.models.factory import embedder_spec
    from cogloom.stores.connect import home, open_database, shared_address
    from cogloom.stores.copy import copy
    from cogloom.stores.database import FILE_NAME
    from cogloom.stores.sqlite import Sqlite

    if not shared_address():
        raise InputError("Set COGLOOM_DATABASE to the Postgres database to copy into. `cogloom stack` starts one.")
    if not (home() / FILE_NAME).exists():
        raise InputError(f"Nothing is stored in {home()}. COGLOOM_HOME names the folder to copy.")
    source = Sqlite(home())
    target = open_database()
    rows = copy(source, target)
    store = Store(home(), embedder_spec())
    for partition in store.partition_names():
        store.index(partition).catch_up()
    copied = ", ".join(counted(rows[table], noun) for table, noun in _NOUNS.items())
    print_json_or_text({"rows": rows}, f"Copied {copied} into {target.name}. {home()} is as it was.", as_json)
