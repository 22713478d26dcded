"""`margin-agents ui`"""

from functools import cache

import click

from margin_agents.cli import listening
from margin_agents.cli.options import Setup, store_options
from margin_agents.cli.output import note
from margin_agents.errors import MissingExtraError
from margin_agents.router import Router
from margin_agents.store import MEMORY


@click.command("ui", context_settings={"show_default": True})
@listening.address_options(port=8001)
@store_options
def command(setup: Setup, host: str, port: int) -> None:
    """Serve a web page for watching the store and reviewing its decisions. Needs no model.

    If MARGIN_AGENTS_API_KEY is set, visitors must give it.
    """
    try:
        import uvicorn
    except ModuleNotFoundError:
        raise MissingExtraError.naming("The web page", "server") from None
    from margin_agents.ui import create_app

    key = listening.key_for(host, "read your tasks and grade them")
    opened, nothing = cache(setup.store_router), Router(store=MEMORY)
    app = create_app(
        lambda: opened() if setup.has_store else nothing, key=key, scope=setup.router_options.get("scope")
    )
    if setup.has_store:
        opened()  # so that a bad store is reported here
    else:
        note(f"There is no store at {setup.address} yet. The page shows it once it is made.")
    host, port = listening.free_address(host, port)
    listening.log_to_stderr()
    note(f"The page is at {listening.url_of(host, port)}/")
    uvicorn.run(app, host=host, port=port, **listening.UVICORN_SETTINGS)
