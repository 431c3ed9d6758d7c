"""Settings for what a project tells the outside world."""

from hopcat_core.base.yamlfile import Settings


class NotifySettings(Settings):
    webhook: str = ""
    """A URL that takes Slack's `{"text": …}` messages. Give it as a variable."""
    ui_url: str = ""
    """The address of the Dagster UI, for links in messages."""


class OpenLineageSettings(Settings):
    url: str = ""
    folder: str = ""
