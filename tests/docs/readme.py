from tests.docs.lcsd import arrange

__all__ = ["arrange"]
