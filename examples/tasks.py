from crosskern.tasks import ns

__all__ = ["ns"]
