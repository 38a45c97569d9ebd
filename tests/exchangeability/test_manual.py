from tests.helpers import python_blocks


def test_the_examples_in_the_manual_run():
    scope = {}
    for block in python_blocks("docs/exchangeability.md"):
        exec(block, scope)
    assert scope["result"].verdict == "not exchangeable"
    assert callable(scope["rebuilt"])
    assert scope["bayesian"].verdict == "exchangeable"
    assert 0 < scope["averaged"].fixed_seed_variance < scope["online"].fixed_seed_variance
