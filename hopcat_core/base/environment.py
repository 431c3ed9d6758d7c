"""The variable that chooses an environment. It is kept here so that `hopcat --help` need open no project."""

ENVIRONMENT_VARIABLE = "HOPCAT_ENV"
