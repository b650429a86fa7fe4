from tests.ecg.conftest import ecg, for_scoring, save

__all__ = ["ecg", "for_scoring", "save"]
