from tests.harness.project import project

__all__ = ["project"]
