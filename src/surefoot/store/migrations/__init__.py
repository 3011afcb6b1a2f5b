"""Brings a store to the current format. Released revisions in versions/ are never edited."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from surefoot.errors import StoreError

# Stated here so that opening a current store need not import Alembic. A test keeps it true.
FORMAT = "0002"


def stored_format(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    found: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return found


def upgrade(connection: Connection) -> None:
    """Migrate within the caller's transaction, so that a failure leaves the store as it was."""
    from alembic import command
    from alembic.config import Config

    found = stored_format(connection)
    if found is not None and found > FORMAT:
        raise StoreError(
            f"The store has format {found}, from a newer Surefoot; this one reads up to {FORMAT}. "
            "Upgrade Surefoot, or use another data folder."
        )
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    command.upgrade(config, FORMAT)
