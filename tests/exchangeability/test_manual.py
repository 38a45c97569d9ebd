from tests.helpers import python_blocks


def test_the_examples_in_the_manual_run():
    scope = {}
    for block in python_blocks("docs/exchangeability.md"):
        exec(block, scope)
    assert scope["result"].verdict == "not exchangeable"
    assert callable(scope["rebuilt"])
