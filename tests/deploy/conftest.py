from ..acceptance.conftest import site

__all__ = ["site"]
