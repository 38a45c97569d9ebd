import copy
import hashlib
import multiprocessing
import pickle
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from case_studies.language_models.tasks import TASKS
from predcp import exchangeability as ex
from predcp.exchangeability._adapted import remembering
from predcp.exchangeability._fingerprint import fingerprint
from tests.exchangeability import rules
from tests.helpers import python_blocks

torch = pytest.importorskip("torch")
import transformers  # noqa: E402

from case_studies.language_models import __main__ as study  # noqa: E402
from case_studies.language_models import rules as study_rules  # noqa: E402
from predcp.exchangeability._rules.language.transformer import CachingReader  # noqa: E402
from tests.exchangeability import language_models as tiny  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:On average .* outside the outcomes")
torch.set_num_threads(1)
Y = np.array([1, 0, 0, 1, 1, 1, 0, 1])
check = partial(ex.check, permutations=3, seed=0)
PROMPTS = {
    "one token": ("Flips:", " ", ";", ["T", "H"], ""),
    "several tokens": ("Urn:", " ", ";", ["red", "blue", "green"], ""),
    "a shared first token": ("Urn:", " ", ";", ["red ball", "red cube"], ""),
    "merges with the space before": ("Flips: ", "", "; ", ["T", "H"], ""),
    "merges with the comma after": ("Flips:", "", ",", ["T", "H"], ""),
    "merges with other outcomes": ("Flips:", "", "", ["T", "H"], ""),
    "one begins another": ("Counts:", " ", ", ", ["1", "10", "2"], ","),
    "braces and accents": ("{x} {y}", " ", "\n", ["{y}", "é"], ""),
}


def pair(model, prefix="Flips:", before=" ", after=";", words=("T", "H"), ending="", **options):
    """Our rule, and the one by the definition."""
    ours = ex.from_transformers(
        model, tiny.tokenizer(), f"{before}{{y}}{after}", words, prefix=prefix, **options
    )
    return ours, tiny.PrefixByPrefix(
        model.eval(), tiny.tokenizer(), prefix, lambda x: (before, after), words, ending
    )


def assert_same(ours, theirs, y=Y, X=None, **options):
    found, expected = (check(rule, y, X, replicates=1, **options) for rule in (ours, theirs))
    assert found.log_joint_mean == pytest.approx(expected.log_joint_mean, abs=2e-5)
    assert found.order_variance == pytest.approx(expected.order_variance, rel=1e-4, abs=1e-6)
    np.testing.assert_allclose(found.steps, expected.steps, rtol=1e-3, atol=1e-4)
    return found


def passes(model):
    """The shape of the input of each later call."""
    shapes = []
    model.register_forward_pre_hook(lambda _, a, k: shapes.append(k["input_ids"].shape), with_kwargs=True)
    return shapes


@pytest.mark.parametrize("kind", ["gpt2", "llama"])
@pytest.mark.parametrize("prompt", PROMPTS)
def test_one_pass_equals_a_pass_for_each_prefix(kind, prompt):
    ours, theirs = pair(tiny.model(kind), *PROMPTS[prompt])
    y = np.arange(7) % len(theirs.words)
    found = assert_same(ours, theirs, y)
    assert found.order_variance > 1e-3
    assert 1 - found.outside_mass == pytest.approx(1 - np.mean(theirs.outside[: 3 * len(y)]), 1e-3, 1e-9)
    np.testing.assert_allclose(*(rules.step_scores(x, y, None, range(7)) for x in (ours, theirs)), atol=1e-5)


@pytest.mark.parametrize("kind", list(tiny.KINDS)[2:])
def test_models_that_cannot_read_a_tree_are_right_too(kind):
    ours, theirs = pair(tiny.model(kind), *PROMPTS["several tokens"], batch_size=2)
    assert_same(ours, theirs, np.arange(6) % 3)
    draws = [simulated(rule, 4) for rule in (ours, theirs)]
    np.testing.assert_array_equal(*draws)


@settings(max_examples=15)
@given(
    st.lists(st.text("HT, red1\n", min_size=1, max_size=3), min_size=2, max_size=3, unique=True),
    st.text("H ,\n", max_size=2),
    st.text("HT ", max_size=2),
)
def test_any_outcomes_and_separators(words, before, after):
    nested = any(a != b and a.startswith(b) for a in words for b in words)
    after += "|" * nested
    ours, theirs = pair(tiny.model("llama"), "go", before, after, words, after * nested)
    assert_same(ours, theirs, np.arange(4) % len(words))


def test_orderings_are_batched_and_each_is_read_once():
    shapes = passes(model := tiny.model())
    rule = pair(model, batch_size=4)[0]
    shapes.clear()
    result = ex.check(rule, Y, permutations=10, seed=0)
    *trials, first, second, third = shapes
    assert [shape[0] for shape in (first, second, third)] == [4, 4, 2]
    assert sum(shape.numel() for shape in trials) <= 2.5 * first[1]
    assert (result.noise_floor, result.verdict) == (0, "not exchangeable")
    assert f"{100 * result.outside_mass:.3g}% of the model's probability fell outside" in repr(result)
    assert not result.diagnostics


def test_outcomes_of_several_tokens_take_one_pass_too():
    shapes = passes(model := tiny.model("llama"))
    rule = pair(model, *PROMPTS["several tokens"])[0]
    assert rule.network.reads_at_once([1] * 100)
    shapes.clear()
    ex.check(rule, np.arange(12) % 3, permutations=16, seed=0)
    assert [shape[0] for shape in shapes if shape[0] > 1] == [8, 8]
    assert len(shapes) < 12  # The rest try the mask.


@pytest.mark.parametrize(
    ("template", "columns"),
    [
        ("age {x0}, dose {x1:.1f}: {y}\n", None),
        ("age {x[0]:d}, dose {x[1]:.1f}: {y}\n", None),
        ("age {age}, dose {dose:.1f}: {y}\n", ["age", "dose"]),
        (lambda x: f"age {x[0]}, dose {x[1]:.1f}: {{y}}\n", None),
    ],
)
def test_features_in_the_prompt(template, columns):
    model = tiny.model().eval()
    X = pd.DataFrame(
        {"age": pd.array([31, 7, 100, 58], "Int64"), "dose": [0.25, 1, 2.5, 0]}, index=list("dcba")
    )
    ours = ex.from_transformers(model, tiny.tokenizer(), template, ["no", "yes"], columns=columns)

    def row(x):
        return f"age {x[0]:.0f}, dose {x[1]:.1f}: ", "\n"

    theirs = tiny.PrefixByPrefix(model, tiny.tokenizer(), "", row, ["no", "yes"])
    assert_same(ours, theirs, Y[:4].astype(bool), X, skip_first=True)
    rows = X.to_numpy(float)
    expected = [theirs(rows[:1], Y[:1], rows[[i]], 0).logpmf(Y[i]) for i in (1, 2, 3)]
    np.testing.assert_allclose(ours(rows[:1], Y[:1], rows[1:], 0).logpmf(Y[1:4]), expected, atol=1e-5)


def test_outcomes_stand_for_the_values_that_they_are_given():
    make = partial(ex.from_transformers, tiny.model(), tiny.tokenizer(), " {y};")
    expected = check(make(["5", "2"]), Y).log_joint_mean
    assert check(make({7: "2", 9: "5"}), np.where(Y, 7, 9)).log_joint_mean == pytest.approx(expected)
    assert check(make([5, 2]), np.where(Y, 2.0, 5.0)).log_joint_mean == pytest.approx(expected)


@pytest.mark.parametrize(("bos", "prefix", "start"), [(True, "", ()), (True, "a", ()), (False, "", (0,))])
def test_the_text_starts_as_the_tokenizer_would_start_it(bos, prefix, start):
    model, tokenizer = tiny.model().eval(), tiny.tokenizer(bos)
    theirs = tiny.PrefixByPrefix(model, tokenizer, prefix, lambda x: (" ", ";"), "TH", start=start)
    for marked in ["", "<s>"]:  # A chat template writes the mark itself.
        assert_same(
            ex.from_transformers(model, tokenizer, " {y};", ["T", "H"], prefix=marked + prefix), theirs
        )


@pytest.mark.parametrize("prefix", ["", "Flips:"])
@pytest.mark.parametrize(
    ("template", "marks"),
    [("^ $A", "^"), ("^ ~ $A", "^~"), ("~ <s> $A ~", "~<s>"), ("<s> <s> $A ^", "<s><s>"), ("$A ~ <s>", "")],
)
def test_what_the_tokenizer_puts_before_a_text_is_kept_and_what_it_puts_after_is_not(template, marks, prefix):
    model, plain = tiny.model("llama").eval(), tiny.tokenizer()
    start = plain(marks)["input_ids"] or [0] * (not prefix)
    theirs = tiny.PrefixByPrefix(model, plain, prefix, lambda x: (" ", ";"), "TH", start=start)
    expected = rules.step_scores(theirs, Y, None, range(3))
    for written in ["", marks]:
        tokenizer = tiny.tokenizer(template=template)
        ours = ex.from_transformers(model, tokenizer, " {y};", ["T", "H"], prefix=written + prefix)
        np.testing.assert_allclose(rules.step_scores(ours, Y, None, range(3)), expected, atol=1e-5)


def long_rope(after):
    factors = {"short_factor": [1.0] * 4, "long_factor": [4.0] * 4, "factor": 8.0}
    rope = {"rope_type": "longrope", "original_max_position_embeddings": after} | factors
    return tiny.model("llama", rope_parameters=rope)


def rescaled(after, by):
    """Nothing in its settings tells that its positions depend on `by(position_ids)`."""

    def halve(_, arguments, options):
        x, positions = *arguments, *options.values()
        return (x, positions // 2 if by(positions) > after else positions), {}

    model = tiny.model("llama")
    model.model.rotary_emb.register_forward_pre_hook(halve, with_kwargs=True)
    return model


BY_LENGTH = {
    "LongRoPE": long_rope,
    "last position": partial(rescaled, by=torch.max),
    "tokens read": partial(rescaled, by=lambda positions: positions.shape[-1]),
}


@pytest.mark.parametrize("kind", BY_LENGTH)
@pytest.mark.parametrize(("prompt", "after"), [("one token", 9), ("one token", 13), ("several tokens", 15)])
def test_a_model_that_depends_on_the_length_gives_what_a_call_for_each_prefix_does(kind, prompt, after):
    ours, theirs = pair(BY_LENGTH[kind](after), *PROMPTS[prompt])
    y = np.arange(5) % len(theirs.words)
    assert_same(ours, theirs, y)
    reader = CachingReader(ours.network)
    for cue in ours.prompt.cues(ex._arguments.Data(y, None)):
        expected = tiny.log_masses(theirs.model, theirs.tokenizer, cue.text, theirs.words)
        np.testing.assert_allclose(reader.log_masses(ours.prompt.question(cue, [])), expected, atol=2e-5)


@pytest.mark.parametrize("kind", BY_LENGTH)
def test_such_a_model_takes_one_pass_up_to_that_length(kind):
    rule = pair(BY_LENGTH[kind](20))[0]
    assert [rule.network.reads_at_once([*range(n)]) for n in (40, 20, 22, 3)] == [False, True, False, True]


def test_half_precision_does_not_hide_a_rescaling():
    model = long_rope(9)
    model.model.rotary_emb.long_inv_freq = 1.001 * model.model.rotary_emb.inv_freq
    assert not pair(model.to(torch.bfloat16))[0].network.reads_at_once([*range(10)])


def test_the_cache_has_one_key_for_a_model_whatever_it_last_read_and_not_the_released_one():
    rule = pair(long_rope(9))[0]
    before = rule.cache_key
    check(rule, Y)
    rule.network.logits([range(20)], np.array([0]))
    assert fingerprint(rule.cache_key) == fingerprint(before)

    released = hashlib.sha256()
    for name, values in [*(model := tiny.model()).named_parameters(), *model.named_buffers()]:
        released.update(f"{name} {values.dtype} {values.shape}".encode() + values.detach().numpy().tobytes())
    assert pair(model)[0].network.key()[0] != released.hexdigest()
    rule.cache_key = "mine"
    assert rule.cache_key == "mine"


def simulated(rule, horizon):
    rule, rng, y = remembering(rule, Counter()), np.random.default_rng(0), []
    for step in [*range(horizon), *range(horizon)]:
        y.append(np.ravel(rule(None, np.array(y[len(y) - step :], int), None, 0).rvs(random_state=rng))[0])
    return y


@pytest.mark.parametrize("prompt", ["one token", "several tokens", "merges with other outcomes"])
def test_a_draw_from_the_kept_keys_has_the_probabilities_of_the_whole_prompt(prompt):
    ours, theirs = pair(tiny.model("llama"), *PROMPTS[prompt])
    reader, rng = CachingReader(ours.network), np.random.default_rng(0)
    for _ in range(3):
        y = rng.integers(len(theirs.words), size=6)
        cues = list(ours.prompt.cues(ex._arguments.Data(y, None)))
        assert len(cues) == len(y)
        for cue in cues:
            expected = tiny.log_masses(theirs.model, theirs.tokenizer, cue.text, theirs.words)
            np.testing.assert_allclose(reader.log_masses(ours.prompt.question(cue, [])), expected, atol=2e-5)


@pytest.mark.filterwarnings("ignore:The rule is not conditionally")
def test_the_checks_that_need_more_agree_with_the_definition(monkeypatch):
    monkeypatch.setattr(ex._cid, "PATHS", 10)
    monkeypatch.setattr(ex._cid, "HORIZON", 2)
    both = pair(tiny.model())
    ours, theirs = (ex.dutch_book(rule, [0, 1], 3) for rule in both)
    np.testing.assert_allclose(ours.table, theirs.table, atol=1e-6)
    assert "fell outside" in repr(ours)
    ours, theirs = (ex.check_cid(rule, [1], paths=10, horizon=2, seed=0) for rule in both)
    assert ours.p_value == pytest.approx(theirs.p_value, rel=1e-4)
    assert 0.5 < ours.outside_mass < 1
    run = partial(ex.martingale_posterior, y=[1, 0], statistic=np.array, draws=4, horizon=6, seed=0)
    np.testing.assert_array_equal(*map(run, both))


def test_a_simulated_path_reads_each_token_once():
    shapes = passes(model := tiny.model())
    rule = pair(model)[0]
    simulated(rule, 40)
    assert sum(shape[1] for shape in shapes) < 15 * (6 + 2 * 40)  # With the trials of each new length.
    shapes.clear()
    simulated(rule, 40)
    assert sum(shape[1] for shape in shapes) < 2 * (6 + 2 * 40)


def test_the_average_over_orderings_of_a_language_model():
    ours, theirs = (ex.order_averaged(rule, 2) for rule in pair(tiny.model()))
    assert assert_same(ours, theirs, Y[:4]).outside_mass > 0.5


def test_a_model_is_left_as_it_was_and_dropout_is_off():
    model = tiny.model(resid_pdrop=0.5)
    model.lm_head.eval()
    modes = [module.training for module in model.modules()]
    found = check(ex.from_transformers(model, tiny.tokenizer(), " {y};", ["T", "H"], prefix="Flips:"), Y)
    assert [module.training for module in model.modules()] == modes
    assert found.log_joint_mean == check(pair(model)[0], Y).log_joint_mean


def test_the_context_is_used_to_its_end_and_never_cut():
    shapes = passes(model := tiny.model(context=20))
    ours = pair(model)[0]  # Six tokens, then two for each row. The last outcome is not read.
    assert np.isfinite(check(ours, Y).log_joint_mean)
    shapes.clear()
    for run in [
        partial(check, ours, [*Y, 1]),
        partial(check, ours, np.zeros(10**6, int)),
        partial(ex.check_cid, ours, Y[:2]),
        partial(ex.martingale_posterior, ours, Y[:2], statistic=np.mean),
        partial(ex.dutch_book, ours, [0, 1], 9),
    ]:
        with pytest.raises(ValueError, match=r"the model's context is 20\. Use fewer rows"):
            run()
    with pytest.raises(ex.RuleError, match="at least 22 tokens"):
        ex.check_stationary(ours, paths=10, length=9)
    assert max(shape[1] for shape in shapes) <= 20


def test_the_cache_knows_the_weights(tmp_path, recwarn):
    shapes = passes(model := tiny.model("llama"))
    rule, run = pair(model)[0], partial(ex.check, y=Y, permutations=20, seed=0, cache=tmp_path)
    first = run(rule)
    other = pair(model)[0]
    assert other.network.reads_at_once([1] * 30)
    shapes.clear()
    again = run(other)
    assert (rules.figures(again), again.outside_mass) == (rules.figures(first), first.outside_mass)
    assert sum(shape[0] for shape in shapes) == 2  # The audit.
    model.lm_head.weight.data[tiny.tokenizer()(" H")["input_ids"], 0] += 1e-4  # Too little for the audit.
    assert run(rule).log_joint_mean == run(rule, cache=None).log_joint_mean != first.log_joint_mean
    assert run(pair(model, "Coins:")[0]).log_joint_mean != first.log_joint_mean
    assert not [x for x in recwarn if "cache" in str(x.message)]


def test_half_precision(tmp_path):
    model = tiny.model("llama")
    expected = check(pair(model, *PROMPTS["several tokens"])[0], Y).log_joint_mean
    found = check(pair(model.to(torch.bfloat16), *PROMPTS["several tokens"])[0], Y, cache=tmp_path)
    assert found.log_joint_mean == pytest.approx(expected, rel=0.03)


@pytest.fixture
def saved(tmp_path):
    tiny.model(context=512).save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    return ex.from_transformers(tmp_path, None, " {y};", ["T", "H"], prefix="Flips:", batch_size=2)


def test_a_model_from_a_folder_travels_as_its_name(saved):
    expected = rules.figures(check(pair(tiny.model(context=512), batch_size=2)[0], Y))
    assert len(pickled := pickle.dumps(saved)) < 1000
    with ThreadPoolExecutor(2) as executor:
        assert rules.figures(check(pickle.loads(pickled), Y, executor=executor)) == expected


@pytest.mark.slow
def test_a_language_model_in_other_processes(saved):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as executor:
        assert check(saved, Y, executor=executor).log_joint_mean == pytest.approx(
            check(saved, Y).log_joint_mean
        )


def test_a_model_that_seldom_gives_an_outcome_gets_a_warning():
    with pytest.warns(UserWarning, match="of the model's probability fell outside the outcomes"):
        check(pair(tiny.model())[0], Y)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"template": "no slot"}, "template must be the text of one row"),
        ({"template": "{y} {y}"}, "once"),
        ({"template": "{age}: {y}"}, "pass X to the check"),
        ({"template": lambda x: None}, "template that gave None"),
        ({"outcomes": "TH"}, "outcomes must be a list"),
        ({"outcomes": ["H"]}, "two or more"),
        ({"outcomes": ["H", "H"]}, "all different"),
        ({"outcomes": {1: "a", 2: "b"}}, "met y = 0.*dict"),
        ({"outcomes": ["1", "10"], "template": " {y}"}, "Put a comma"),
        ({"outcomes": ["1", "1;0"]}, "cannot tell the outcome '1' from '1;0'"),
        ({"prefix": [1, 2]}, "tokenize=False"),
        ({"batch_size": 0}, "batch_size"),
        ({"columns": "age"}, "columns must list"),
        ({"tokenizer": None}, "Pass its tokenizer"),
        ({"tokenizer": 3}, "AutoTokenizer"),
        ({"model": len}, "AutoModelForCausalLM"),
    ],
)
def test_bad_input(changes, message):
    arguments = {
        "model": tiny.model(),
        "tokenizer": tiny.tokenizer(),
        "template": " {y};",
        "outcomes": ["T", "H"],
    }
    with pytest.raises((TypeError, ValueError), match=message):
        check(ex.from_transformers(**arguments | changes), Y)


def test_a_model_that_is_not_causal_is_refused():
    masked = transformers.BertForMaskedLM(
        transformers.BertConfig(vocab_size=300, intermediate_size=8, **tiny.SHAPE)
    )
    for model in (masked, tiny.model().transformer):
        with pytest.raises(TypeError, match="Load a causal one"):
            pair(model)
    with pytest.raises(TypeError, match="from_transformers"):
        check(tiny.model(), Y)


def test_a_sequence_may_come_from_pytorch():
    rule = ex.from_sequence(lambda X, y, seed: torch.full((len(y),), -0.5))
    assert check(rule, Y).log_joint_mean == -4


@pytest.mark.parametrize("name", TASKS)
def test_the_studys_bayesian_rules_are_proper_and_exchangeable(name):
    task = TASKS[name]
    X = np.array([[1, -2], [0, 2]]) if name == "table" else None
    assert ex.dutch_book(ex.from_sequence(task.bayes), range(len(task.outcomes)), 3, X=X).expected_loss == 0


def test_the_study(saved, tmp_path, capsys):
    looked_up = study_rules.tabulated(ex.dutch_book(saved, [0, 1], 4))
    np.testing.assert_allclose(
        *(rules.step_scores(x, Y, None, range(4)) for x in (looked_up, saved)), atol=1e-6
    )
    study.main(["--quick", "--models", str(tmp_path), "--output", str(tmp_path)])
    printed = capsys.readouterr().out
    assert "| urn | exact Bayes | 0.0 ± 0.0 | 0.00 ± 0.00 |" in printed
    assert "A Dutch book on 8 sequences" in printed
    assert (tmp_path / "language-models.png").stat().st_size > 10_000


@pytest.mark.filterwarnings("ignore:The rule is not conditionally")
def test_the_manual_with_a_tiny_model_in_place_of_those_it_names(monkeypatch):
    tokenizer = copy.deepcopy(tiny.tokenizer())
    tokenizer.chat_template = "<s>{{ messages[0]['content'] }}\n"
    monkeypatch.setattr(transformers.AutoTokenizer, "from_pretrained", lambda name: tokenizer)
    monkeypatch.setattr(
        transformers.AutoModelForCausalLM,
        "from_pretrained",
        lambda name, dtype: tiny.model(name_or_path=name),
    )
    monkeypatch.setattr(ex._cid, "PATHS", 10)
    scope = {}
    for block in python_blocks("docs/language-models.md"):
        exec(block, scope)
    assert scope["result"].verdict == "not exchangeable"
    assert scope["book"].expected_loss > 0
    assert scope["shares"].shape == (20,)
