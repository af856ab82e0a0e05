"""A database that is ready for use."""

import sqlalchemy as sa

from app.settings import Settings
from app.storage import keys
from app.storage.database import migrate, open_engine


def open_database(settings: Settings) -> sa.Engine:
    engine = open_engine(settings)
    migrate(engine)
    if settings.bootstrap_key:
        keys.bootstrap(engine, settings.bootstrap_key.get_secret_value())
    return engine
