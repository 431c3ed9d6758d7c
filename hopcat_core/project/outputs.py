"""Settings for what a project tells the outside world."""

from hopcat_core.base.yamlfile import Settings


class NotifySettings(Settings):
    webhook: str = ""
    """A URL that takes Slack's `{"text": …}` messages. Give it as a variable."""
    ui_url: str = ""
    """The address of the Dagster UI, for links in messages."""


class OpenLineageSettings(Settings):
    """With `url` or `folder`, each wave emits run events."""

    url: str = ""
    """Where events are posted, such as `http://localhost:5000/api/v1/lineage`."""
    folder: str = ""
    api_key: str = ""
    """Give it as a variable."""
    api_key_header: str = "Authorization"
    job_namespace: str = ""
    """By default `hopcat/<project>`."""
    dataset_namespace: str = ""
    """Replaces the standard namespace of every dataset."""
    column_lineage: bool = True
    fail_on_http_error: bool = True
    """For `hopcat export openlineage`. A wave never fails because an event was not delivered."""
    timeout: float = 30
