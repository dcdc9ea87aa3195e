from audit.studies.binding.simulated import DEMO
from tests.conftest import ROOT
from tests.promises import promises


def test_all_that_the_first_release_promised_is_still_there(server):
    promised = (ROOT / "tests/samples/promises-886c0e8.txt").read_text().splitlines()
    kept = set(promises(server(DEMO.agent)))
    # A key that was null may now hold a mapping or a list, which then has keys below it.
    kept |= {each[:end] for each in kept for end, sign in enumerate(each) if sign in ".["}
    assert len(promised) > 500
    assert [each for each in promised if each not in kept] == []
