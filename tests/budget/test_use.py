"""What people do with a model works with the one that `auto_prior` returns, in its default coordinates."""

import copy
import pickle

import arviz as az
import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import integrate, stats

import predcp
from predcp._backend.row_mask import row_mask
from tests.budget import tools
from tests.helpers import function

RNG = np.random.default_rng(0)
G, H, x = np.arange(48) % 6, np.arange(48) // 8, RNG.normal(size=48)
Y = RNG.normal(size=6)[G] + 0.7 * RNG.normal(size=6)[H] * x + RNG.normal(size=48)
OPTIONS = {"kappa_prior": tools.PRIOR, "divergence": "kl", "shares": 1}
interpreted = pytest.mark.usefixtures("interpreted")


def original(family="normal", minibatch=False, name="", **options):
    with pm.Model(name, coords={"row": range(48), "site": list("abcdef")}) as model:
        data = {"g": G, "h": H, "x": x, "seen": Y if family == "normal" else np.exp(Y).astype(int)}
        data = [pm.Data(key, value, dims="row") for key, value in data.items()]
        g, h, slope, y = pm.Minibatch(*data, batch_size=24) if minibatch else data
        u = pm.Normal("u", pm.Normal("a"), pm.HalfNormal("s", **options), dims="site")
        w = pm.HalfNormal("t") * pm.Normal("z", shape=6)
        eta = u[g] + (pm.Normal("b") + w[h]) * slope
        rows = {"total_size": 48} if minibatch else {"dims": "row"}
        if family == "normal":
            pm.Normal("y", eta, 1, observed=y, **rows)
        else:
            pm.Poisson("y", pm.math.exp(eta), observed=y, **rows)
    return model


def build(*arguments, **options):
    return predcp.auto_prior(original(*arguments, **options), **OPTIONS)


@pytest.fixture(scope="module")
def means():
    """Of the two sds, on a grid, with everything else integrated out."""
    logs = np.stack(np.meshgrid(*[np.linspace(-5, 1.6, 34)] * 2), axis=-1).reshape(-1, 2)
    fixed, by_site = np.eye(48) + 1 + np.outer(x, x), G[:, None] == G
    slopes = (H[:, None] == H) * np.outer(x, x)
    log_p = logs.sum(axis=1) + [
        stats.multivariate_normal.logpdf(Y, cov=fixed + s**2 * by_site + t**2 * slopes)
        + tools.log_density([s, t], [1, np.mean(x**2)], tools.line(1))
        for s, t in np.exp(logs)
    ]
    return dict(zip("st", np.average(np.exp(logs), axis=0, weights=np.exp(log_p - log_p.max())), strict=True))


def assert_sampled(model, means, chains=1, **arguments):
    settings = {"tune": 300, "chains": chains, "cores": chains, "random_seed": 1, "progressbar": False}
    idata = pm.sample(1000 // chains, model=model, **settings, **arguments)
    for name, mean in means.items():
        assert idata.posterior[name].mean() == pytest.approx(mean, abs=4 * float(az.mcse(idata)[name]))
    assert list(idata.posterior["budget_shares"]["budget_component"]) == ["s", "t"]
    assert {"budget_kappa", "budget_r2", "u", "z"} <= set(idata.posterior)
    return idata


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param({"nuts_sampler": "pymc", "mp_ctx": "spawn", "chains": 2}, marks=pytest.mark.slow),
        {"nuts_sampler": "nutpie"},
        {"nuts_sampler": "numpyro"},
    ],
    ids=lambda arguments: arguments["nuts_sampler"],
)
def test_nuts(arguments, means):
    assert_sampled(build(), means, **arguments)


@interpreted
def test_float32():
    point = {"a": 0.3, "b": 2.0, "budget": [0.5, 0.2]}
    expected = tools.budget_density(build("poisson"), point)
    with pytensor.config.change_flags(floatX="float32"):
        model = build("poisson")
        assert tools.budget_density(model, point) == pytest.approx(expected, rel=1e-5)
        assert np.isfinite(list(model.point_logps().values())).all()
    assert {x.dtype for x in model.unobserved_RVs + model.value_vars} == {"float32"}


@pytest.mark.slow
def test_pymcs_nuts_in_float32(means):
    with pytensor.config.change_flags(floatX="float32"):
        posterior = assert_sampled(build(), means, nuts_sampler="pymc").posterior
    assert {str(x.dtype) for x in posterior.values()} == {"float32"}


@pytest.mark.parametrize("minibatch", [pytest.param(False, marks=pytest.mark.slow), True])
def test_advi(minibatch, means):
    with build(minibatch=minibatch):
        fit = pm.fit(8000, obj_optimizer=pm.adam(learning_rate=0.005), random_seed=1, progressbar=False)
    where = [fit.ordering[name][1].start for name in ("s_log__", "t_log__")]
    mean, sd = function([], [fit.mean[where], fit.std[where]])()
    np.testing.assert_allclose(np.exp(mean + sd**2 / 2), list(means.values()), rtol=0.25)


@interpreted
def test_a_minibatch_stands_for_all_its_rows():
    point = {"a": 0.3, "b": 2.0, "budget": [0.5, 0.2]}
    whole, batched = (tools.with_budget(original("poisson", minibatch)) for minibatch in (False, True))
    assert tools.budget_density(batched, point) == pytest.approx(tools.budget_density(whole, point))


def fitted(model, draws=5):
    idata = pm.sample_prior_predictive(draws, model=model, random_seed=1)
    assert idata.prior_predictive["y"].shape == (1, draws, 48)
    idata["posterior"] = idata["prior"]
    return idata


@interpreted
def test_log_prior_and_log_likelihood_and_that_new_data_leave_the_prior():
    idata = fitted(model := build("poisson"))
    p = {name: value.values[0] for name, value in idata.posterior.items()}
    eta = p["u"][:, G] + (p["b"][:, None] + p["t"][:, None] * p["z"][:, H]) * x
    options = {"model": model, "extend_inferencedata": False, "progressbar": False}
    found = pm.compute_log_likelihood(idata, **options)["y"][0]
    np.testing.assert_allclose(found, stats.poisson.logpmf(np.exp(Y).astype(int), np.exp(eta)))

    def curve(mean):
        return lambda s: (mean * ((s - 1) * np.exp(s / 2) + 1), mean * (s + 1) * np.exp(s / 2) / 2)

    rates = np.exp(p["a"] + p["b"] * x.mean())
    sizes = [1, np.mean(x**2)]
    expected = [tools.log_density(sds, sizes, curve(m)) for sds, m in zip(p["budget"], rates, strict=True)]
    for _ in range(2):
        prior = pm.stats.compute_log_prior(idata, **options)
        np.testing.assert_allclose(prior["s"][0] + prior["t"][0], expected)
        np.testing.assert_allclose(prior["u"][0], stats.norm.logpdf(p["u"].T, p["a"], p["s"]).T)
        pm.set_data({"x": 100 + x}, model=model)


@interpreted
def test_new_rows_and_new_groups_use_the_fitted_scales():
    values = {"a": 0.0, "b": 1.0, "s": 30.0, "t": 2.0, "u": np.arange(6.0), "z": np.ones(6)}
    draws = {k: np.full((1, 300, *np.shape(v)), v) for k, v in values.items()}
    idata = az.from_dict({"posterior": draws}, coords={"site": list("abcdef")}, dims={"u": ["site"]})
    options = {"predictions": True, "random_seed": 1, "progressbar": False}
    with build() as model:
        rows = {"g": [5, 0], "h": [0, 0], "x": [10.0, -10.0], "seen": [0.0, 0.0]}
        pm.set_data(rows, coords={"row": range(2)})
        pm.Normal("new_site", model["a"], model["s"])
        new = pm.sample_posterior_predictive(idata, var_names=["y", "new_site"], **options).predictions
        np.testing.assert_allclose(new["y"].mean(("chain", "draw")), [35, -30], atol=0.25)
        assert new["new_site"].std() == pytest.approx(30, rel=0.15)

        model.set_dim("site", 8, coord_values=list("abcdefgh"))
        pm.set_data({"g": [7, 7], "x": [0.0, 0.0]})
        new = pm.sample_posterior_predictive(idata, sample_vars=["u", "y"], **options).predictions
        assert new["y"].std() == pytest.approx(30, rel=0.15)


@interpreted
def test_do_sets_a_scale_and_the_summaries_follow():
    model = pm.do(build(), {"s": 2.0})
    u, a, t, kappa = pm.draw([model[name] for name in ("u", "a", "t", "budget_kappa")], 200, random_seed=1)
    assert np.std(u - a[:, None]) == pytest.approx(2, rel=0.1)
    np.testing.assert_allclose(kappa, (4 + t**2 * np.mean(x**2)) / 2)
    assert np.isfinite(list(model.point_logps().values())).all()
    assert list(pm.draw(pm.do(build(), {"s": 2.0, "t": 3.0})["budget"], random_seed=1)) == [2, 3]


@interpreted
@pytest.mark.parametrize("edit", [pm.do, pm.observe])
def test_the_vector_of_sds_sets_the_scales_or_is_refused(edit):
    point = {"a": 0.3, "u": np.arange(6.0)}
    for model in build(), pickle.loads(cloudpickle.dumps(build())):
        for key, value in ("budget", [2, 3]), (model["budget"], pm.math.constant([2.0, 3.0])):
            edited = edit(model, {key: value})
            assert {x.name for x in edited.free_RVs} == {"a", "u", "z", "b"}
            found = tools.log_densities(edited, point, "u")["u"]
            assert found == pytest.approx(stats.norm.logpdf(point["u"], 0.3, 2).sum())
            with pytest.raises(ValueError, match="the scales themselves"):
                edit.__wrapped__(model, {key: value})
        with pytest.raises(ValueError, match="the scales themselves"):
            edit(pm.do(model, {"s": 1.0}), {"budget": [2.0, 3.0]})


@interpreted
def test_a_budget_that_cannot_be_renewed_says_so():
    pm.set_data({"x": 0 * x}, model=(model := build()))
    with pytest.raises(ValueError, match=r"Cannot renew the budget of 't', because the column .* is zero"):
        predcp.auto_prior(model)


@interpreted
def test_an_observed_scale_leaves_the_others_their_conditional_prior():
    model = pm.observe(tools.with_budget(original()), {"s": 1.5})
    for t in 0.1, 2.0:
        found = tools.log_densities(model, {"t": t}, ["s", "t"])
        expected = tools.log_density([1.5, t], [1, np.mean(x**2)], tools.line(1))
        assert found == pytest.approx({"s": 0, "t": expected})


@interpreted
def test_a_pruned_scale_leaves_the_others_their_marginal_prior():
    model = pm.do(tools.with_budget(original()), {"u": np.zeros(6)}, prune_vars=True)
    assert {x.name for x in model.free_RVs} == {"t", "z", "b"}

    def joint(s):
        return np.exp(tools.log_density([s, 0.7], [1, np.mean(x**2)], tools.line(1)))

    expected = np.log(integrate.quad(joint, 0, np.inf)[0])
    assert tools.log_densities(model, {"t": 0.7}, ["t"])["t"] == pytest.approx(expected, abs=1e-7)


@interpreted
@pytest.mark.parametrize("names", [None, ["s", "t", "b"], "b"])
def test_a_second_call_renews_the_first_for_the_present_data(names):
    first = predcp.auto_prior(old := original(), ["s", "t", "b"], shares=5)
    pm.Deterministic("twice", 2 * first["budget_kappa"], model=first)
    for model in old, first:
        pm.set_data({"x": 1000 * x}, model=model)
    second = tools.with_budget(first, names, shares={"b": 2, "s": 1, "t": 1})
    assert second.named_vars.keys() == first.named_vars.keys()
    size = {"s": 1, "t": 1e6 * np.mean(x**2), "b_sd": 1e6 * np.mean(x**2)}
    labels, point = second.coords["budget_component"], tools.random_point(second)
    sizes, shares = [size[k] for k in labels], [1 + (k == "b_sd") for k in labels]
    expected = tools.log_density(point["budget"], sizes, tools.line(1), shares)
    assert tools.budget_density(second, point) == pytest.approx(expected)
    assert point["twice"] == pytest.approx(point["budget"] ** 2 @ sizes)


@interpreted
def test_do_and_observe_reach_what_the_budget_is_conditional_on():
    point = {"b": 0.3, "budget": [0.5, 0.2]}
    expected = tools.budget_density(tools.with_budget(original("poisson")), point | {"a": 3.0})
    for edit in pm.do, pm.observe:
        model = edit(build("poisson"), {"a": 3.0})
        assert tools.budget_density(model, point) == pytest.approx(expected)
        assert np.isfinite(list(model.point_logps().values())).all()
    model = pm.observe(build("poisson"), {"s": 0.5, "t": 0.2})
    assert sum(tools.log_densities(model, {"a": 3.0, "b": 0.3}, "st").values()) == pytest.approx(expected)


@interpreted
def test_initial_values():
    def start(model, **overrides):
        point = pm.initial_point.make_initial_point_fn(model=model, overrides=overrides)(1)
        return np.exp([point["s_log__"], point["t_log__"]])

    usual = np.sqrt(tools.KAPPA.median() / np.array([1, np.mean(x**2)]))
    np.testing.assert_allclose(start(build()), usual)
    np.testing.assert_allclose(start(build(initval=3)), [3, usual[1]])
    np.testing.assert_allclose(start(build(), t=77), [usual[0], 77])
    np.testing.assert_allclose(start(build(initval=3), budget=[5, 6]), [5, 6])
    np.testing.assert_allclose(start(pm.do(build(), {"a": 0.0}), t=77, budget=[5, 6]), [5, 77])
    with pytest.raises(ValueError, match=r"'budget' must have an sd for each of \['s', 't'\]"):
        start(build(), budget=[1.0])


@interpreted
def test_the_vector_of_sds_starts_a_precision_and_a_covariance():
    with pm.Model() as model:
        chol, _, _ = pm.LKJCholeskyCov("chol", eta=2, n=2, sd_dist=pm.HalfNormal.dist())
        w = chol @ pm.Normal("z", shape=(2, 6))
        pm.Normal(
            "y", w[0, G] + w[1, G] * x + pm.Normal("u", tau=pm.Gamma("tau", 1, 1), shape=6)[H], observed=Y
        )
    new = predcp.auto_prior(model, **OPTIONS)
    sds = [{"chol_stds[0]": 2, "chol_stds[1]": 3, "tau": 0.5}[x] for x in new.predcp_summary.index]
    options = {"overrides": {"budget": sds}, "return_transformed": False}
    point = pm.initial_point.make_initial_point_fn(model=new, **options)(0)
    np.testing.assert_allclose([point["tau"], *point["chol"]], [4, 2, 0, 3], atol=1e-12)


@interpreted
def test_a_second_call_has_the_arguments_of_the_first():
    old = original("poisson")
    options = OPTIONS | {"shares": {"b": 3, "t": 2}, "offset": old["a"] + 0.001 * abs(old["x"])}
    first = pickle.loads(cloudpickle.dumps(predcp.auto_prior(old, ["s", "t", "b"], **options)))
    for model in old, first:
        pm.set_data({"x": 1000 * x}, model=model)
    point = {"a": 0.3, "b": 0.0, "s": 0.5, "t": 1e-3, "b_sd": 2e-3}
    for given in {}, {"shares": 4}:
        pair = predcp.auto_prior(first, **given), predcp.auto_prior(old, ["s", "t", "b"], **options | given)
        found, expected = (sum(tools.log_densities(y, point, ["s", "t", "b_sd"]).values()) for y in pair)
        assert found == pytest.approx(expected)


@interpreted
def test_named_and_nested_models():
    named = build(name="m")
    assert {"m::budget", "m::budget_r2", "m::s"} <= set(named.named_vars)
    assert list(predcp.auto_prior(original(name="m"), ["t", "b"]).predcp_summary.index) == ["m::t", "m::b_sd"]
    with pm.Model() as outer:
        with pm.Model("inner"):
            u = pm.Normal("u", 0, pm.HalfNormal("s"), shape=6)
        pm.Normal("y", u[G], observed=Y)
        nested = predcp.auto_prior(outer)
    assert list(outer.named_vars) == ["inner::s", "inner::u", "y"]
    assert nested.coords["budget_component"] == ("inner::s",)
    for model in named, nested:
        assert np.isfinite(list(model.point_logps().values())).all()


@interpreted
def test_printing_and_graphviz():
    model = build("poisson")
    assert "s ~ Budget(" in model.str_repr()
    assert "u ~ Normal(a, s)" in model.str_repr()
    assert r"\operatorname{Budget}" in model.str_repr(formatting="latex")
    edges = {line.strip() for line in pm.model_to_graphviz(model).source.splitlines()}
    assert {"a -> s", "s -> budget", "s -> u"} <= edges
    assert "x -> s" not in edges


@interpreted
@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(cloudpickle.dumps(x))])
def test_copies_and_pickles(clone):
    model = build("poisson")
    assert clone(model).point_logps(round_vals=9) == model.point_logps(round_vals=9)


@interpreted
def test_the_argument_is_untouched():
    model = original("poisson", initval=3)
    before = model.str_repr(), model.point_logps(), dict(model.coords), dict(model.rvs_to_initial_values)
    graph = pytensor.dprint(model.basic_RVs, file="str")
    new = predcp.auto_prior(model, ["s", "t", "b"])
    pm.set_data({"x": 2 * x}, model=new)
    assert before == (model.str_repr(), model.point_logps(), model.coords, model.rvs_to_initial_values)
    assert graph == pytensor.dprint(model.basic_RVs, file="str")
    assert not hasattr(model, "predcp_summary")


@interpreted
def test_taken_names_are_avoided_and_aliases_stay():
    with original() as model:
        pm.Deterministic("alias", pm.Deterministic("budget_r2", model["s"]))
    new = predcp.auto_prior(model).copy()
    assert "budget2_r2" in new
    assert all(x.name == name for name, x in new.named_vars.items())
    point = tools.random_point(new)
    assert point["alias"] == point["budget_r2"] == point["s"]


@interpreted
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda m: {"var_names": "y"}, "not a free random variable"),
        (lambda m: {"var_names": []}, "var_names must be"),
        (lambda m: {"var_names": "u"}, "Cannot put 'u' in a budget"),
        (lambda m: {"shares": 0}, "shares must lie"),
        (lambda m: {"shares": [1, 2]}, "shares must be a plain number"),
        (lambda m: {"shares": {"u": 1}}, "shares has the key 'u'"),
        (lambda m: {"divergence": "joint"}, "needs the design matrix"),
        (lambda m: {"divergence": "evidence"}, "not the poisson"),
        (lambda m: {"offset": {"s": 0}}, "keys are linear predictors"),
        (lambda m: {"offset": np.zeros(3)}, "offset has length 3"),
        (lambda m: {"offset": np.nan}, "offset has missing"),
        (lambda m: {"offset": m["s"]}, "offset or kappa_prior depends on"),
        (lambda m: {"offset": m["z"][0]}, "offset or kappa_prior depends on"),
        (lambda m: {"offset": {"y": original()["a"]}}, "not a variable of this model"),
        (lambda m: {"kappa_prior": pm.Exponential.dist(m["t"])}, "offset or kappa_prior depends on"),
    ],
)
def test_bad_arguments(arguments, message):
    model = original("poisson")
    with pytest.raises((ValueError, TypeError), match=message):
        predcp.auto_prior(model, **arguments(model))


def test_a_rule_that_rebuilds_its_prior_is_refused():
    with row_mask(pytensor.shared(np.ones(48))), pytest.raises(ValueError, match='prior="once"'):
        predcp.auto_prior(original())


def reference(v=1.0, family="poisson", **options):
    return predcp.GLM.from_variance(v, family, **options)


@pytest.mark.parametrize(
    ("refs", "message"),
    [
        (lambda a: [reference()], "refs must map"),
        (lambda a: {"g": 1.0}, "refs must map text"),
        (lambda a: {"kappa": reference()}, "the budget itself uses"),
        (lambda a: {"taken": reference()}, "already has a variable 'sd_taken'"),
        (lambda a: {"g": reference(), "h": reference(family="bernoulli")}, "their family"),
        (lambda a: {"g": reference(x**2), "h": reference(x[:5] ** 2)}, "their number of rows"),
        (lambda a: {"g": reference(offset=a), "h": reference(offset=2 * a)}, "their offset"),
        (lambda a: {"g": reference(offset=a), "h": reference()}, "their offset"),
        (lambda a: {"g": reference(weights=x**2), "h": reference(x**2)}, "their weights"),
        (lambda a: {k: reference(1, "gamma", alpha=v) for k, v in {"g": 1, "h": 2}.items()}, "their alpha"),
    ],
)
def test_a_refused_budget_leaves_the_model_as_it_was(refs, message):
    with pm.Model() as model:
        a = pm.Normal("sd_taken")
        with pytest.raises((ValueError, TypeError), match=message):
            predcp.budget("sd", refs(a), on="sd")
    assert (list(model.named_vars), model.coords) == (["sd_taken"], {})
