from hopcat_core.status.journey import journey

__all__ = ["journey"]
