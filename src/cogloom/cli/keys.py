import time

import click

from cogloom.cli.output import common_options, print_json, print_json_or_text, print_table, say


@click.group("keys")
def command() -> None:
    """The keys of `cogloom serve`. Once there is one, every request needs one."""


@command.command()
@click.option("--user", help="Tie it to this user. Without it, the key is an operator's.")
@common_options
def add(user: str | None, as_json: bool) -> None:
    """Make a key, and print it this once."""
    from cogloom.core.items import checked_name
    from cogloom.stores import keys
    from cogloom.stores.connect import open_database

    database = open_database()
    owner = None if user is None else checked_name("user", user)
    id, key = keys.add(database, owner)
    print_json_or_text({"id": id, "user": user, "key": key}, key, as_json)


@command.command("list")
@common_options
def list_keys(as_json: bool) -> None:
    """List their ids and users."""
    from cogloom.stores import keys
    from cogloom.stores.connect import has_database, open_database

    found = keys.listed(open_database()) if has_database() else []
    if as_json:
        print_json({"keys": found})
    elif found:
        rows = [("ID", "USER", "MADE")]
        for key in found:
            day = time.strftime("%Y-%m-%d", time.localtime(key["created"]))
            rows.append((key["id"], key["user"] or "(an operator)", day))
        print_table(rows)
    else:
        say("There are no keys. Make one with `cogloom keys add`.", err=True)


@command.command()
@click.argument("id")
@common_options
def remove(id: str, as_json: bool) -> None:
    """Make a key useless, at once and on every server."""
    from cogloom.stores import keys
    from cogloom.stores.connect import open_database

    keys.remove(open_database(), id)
    print_json_or_text({"removed": id}, f"Removed {id}.", as_json)
