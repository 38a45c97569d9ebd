"""One Stan program that can call anything in the library, because each program takes a minute to compile."""

import itertools

# The name in Stan, whether it takes eta0, and the name of its nuisance parameter.
FAMILIES = {
    "normal": ("normal", False, "sigma"),
    "bernoulli": ("bernoulli_logit", True, None),
    "binomial": ("binomial_logit", True, "trials"),
    "poisson": ("poisson_log", True, None),
    "gamma": ("gamma_log", True, "alpha"),
    "negative_binomial": ("neg_binomial_2_log", True, "alpha"),
    "fisher": ("fisher", False, "w"),
}
PRIORS = ["r2(a, b)", "tail(a, b)", "log_cauchy(a, b)", "exponential(a)", "gamma(a, b)", "half_cauchy(a)"]

# For each information: the family in Python, and the arguments in Stan.
INFORMATIONS = {
    "normal_log_sigma": ("normal_sigma", ""),
    "censored_normal": ("censored_normal", "eta0 sigma lb ub"),
    "truncated_normal": ("truncated_normal", "eta0 sigma lb ub"),
    "student_t": ("student_t", "nu sigma"),
    "beta_logit": ("beta", "eta0 phi"),
    "bernoulli_probit": ("bernoulli_probit", "eta0"),
    "bernoulli_cloglog": ("bernoulli_cloglog", "eta0"),
    "ordered_logistic": ("cumulative_logit", "eta0 cutpoints"),
    "ordered_probit": ("cumulative_probit", "eta0 cutpoints"),
    "exponential_log": ("exponential", ""),
    "gamma_log": ("gamma", "alpha"),
    "weibull_log": ("weibull", "alpha"),
    "censored_weibull_log": ("censored_weibull", "eta0 alpha ub"),
    "zero_truncated_poisson_log": ("truncated_poisson", "eta0"),
    "hurdle_poisson_log": ("hurdle_poisson", "eta0 p_zero"),
    "zero_inflated_poisson_log": ("zero_inflated_poisson", "eta0 p_zero"),
    "zero_truncated_neg_binomial_2_log": ("truncated_negative_binomial", "eta0 alpha"),
    "hurdle_neg_binomial_2_log": ("hurdle_negative_binomial", "eta0 alpha p_zero"),
    "zero_inflated_neg_binomial_2_log": ("zero_inflated_negative_binomial", "eta0 alpha p_zero"),
}


def _information(name, arguments, single=False):
    call = f"predcp_{name}_information({', '.join(arguments)})"
    return f"predcp_internal_single({call})" if single else call


# Each is a vector, made from x1 to x4. One script writes all the signatures, so a few stand for all.
CALLS = {
    name: _information(name, [f"x{i + 1}" for i in range(len(names.split()))], single=not names)
    for name, (_, names) in INFORMATIONS.items()
} | {
    "real, real": _information("student_t", ["x1[1]", "x2[1]"], single=True),
    "real, vector": _information("student_t", ["x1[1]", "x2"]),
    "vector, real": _information("student_t", ["x1", "x2[1]"]),
    "real, cutpoints": _information("ordered_logistic", ["x1[1]", "x2"], single=True),
    "categorical_logit": _information("categorical_logit", ["x1", "x2"], single=True),
    "categorical_logit by row": _information("categorical_logit", ["logits", "x2"]),
    "weighted": _information("weighted", ["x1", "x2"]),
    "real, weights": _information("weighted", ["x1[1]", "x2"]),
}


def _arguments(family, eta0="eta0"):
    _, takes_eta0, nuisance = FAMILIES[family]
    return ["v", *[eta0] * takes_eta0, *["trials" if nuisance == "trials" else "nuisance"] * bool(nuisance)]


def _by_family(statement):
    return "\n".join(f"if (family == {i}) {{ {statement(family)} }}" for i, family in enumerate(FAMILIES))


def _by_call():
    """`what` is 0 for the density that w gives, and 1 for the sum of log w."""
    calls = "\n".join(f"if (call == {i}) w = {call};" for i, call in enumerate(CALLS.values()))
    return f"""
    vector[lengths[5]] w = rep_vector(0, lengths[5]);
    matrix[lengths[5], lengths[2]] logits;
    if (size(logits) == lengths[1]) for (i in 1 : rows(w)) for (k in 1 : lengths[2]) {{
      logits[i, k] = x1[(i - 1) * lengths[2] + k];
    }}
    {calls}
    if (what == 0) target += predcp_fisher_lpdf(sd | v, w, prior);
    else for (i in 1 : rows(w)) target += log(w[i]);
    """


def _target(family):
    name = FAMILIES[family][0]
    calls = [("lpdf", "eta0"), ("lpdf", "fixed_eta0"), ("lcdf", "eta0"), ("lccdf", "eta0")]
    return " ".join(
        f"if (what == {i}) "
        f"target += predcp_{name}_{suffix}(total_sd | {', '.join(_arguments(family, eta0))}, prior);"
        for i, (suffix, eta0) in enumerate(calls)
    )


def _overloads(family):
    """Call every signature, with each argument in turn whole or as its first element."""
    name, text = FAMILIES[family][0], ""
    for i, mix in enumerate(itertools.product(*[(x, f"{x}[1]") for x in _arguments(family)]), 1):
        arguments = ", ".join(mix)
        tails = [f"predcp_{name}_{suffix}(sd | {arguments}, prior)" for suffix in ("lpdf", "lcdf", "lccdf")]
        text += f"overloads[{i}] = [{', '.join(tails)}, predcp_{name}_kappa(sd, {arguments})];\n"
    return text + f"draw = predcp_{name}_rng({', '.join(_arguments(family))}, prior);"


PROGRAM = f"""
functions {{
  #include predcp.stanfunctions
}}
data {{
  int family; int kind; int what; real a; real b;
  int N; int M; int K; int depth; int width;
  vector[M] fixed_eta0; array[N] int trials;
  int budget; array[3] int sizes;
  int call; array[5] int lengths;  // Of x1 to x4, and of w.
}}
transformed data {{
  vector[3] prior = [1, 2, 3]';
  {" ".join(f"if (kind == {i}) prior = predcp_kappa_{call};" for i, call in enumerate(PRIORS))}
}}
parameters {{
  real sd; vector[N] given_v; vector[M] given_eta0; vector[K] given_nuisance; vector[depth] layers;
  vector[sizes[1]] sds; vector[sizes[2]] mean_v; vector[sizes[3]] concentration;
  {" ".join(f"vector[lengths[{i}]] given_x{i};" for i in range(1, 5))}
}}
transformed parameters {{
  // A parameter has a C++ type of its own, for which every function would be compiled again.
  vector[N] v = given_v; vector[M] eta0 = given_eta0; vector[K] nuisance = given_nuisance;
  {" ".join(f"vector[lengths[{i}]] x{i} = given_x{i};" for i in range(1, 5))}
}}
model {{
  // A budget of 1 is the shares and the family's density of the total, if there is a family. 2 is the total.
  if (budget == 1) target += predcp_shares_lpdf(sds | mean_v, concentration);
  real total_sd = budget > 0 ? predcp_total_sd(sds, mean_v) : sd;
  if (budget == 2) target += total_sd;
  {_by_family(_target)}
  if (call >= 0) {{ {_by_call()} }}
  if (depth > 0) target += predcp_resnet_lpdf(layers | v, eta0, width, sd, nuisance[1], prior);
}}
generated quantities {{
  matrix[8, 4] overloads = rep_matrix(0, 8, 4);
  real draw = 0;
  vector[depth] layer_kappa; vector[depth] layer_draw; vector[depth] drawn_kappa;
  vector[max(depth, 1)] uniforms;
  if (family < 0) {{
    for (i in 1 : rows(uniforms)) uniforms[i] = uniform_rng(0, 1);
  }} else if (depth > 0) {{
    layer_kappa = predcp_resnet_kappa(layers, v, eta0, width, sd, nuisance[1]);
    layer_draw = predcp_resnet_rng(depth, v, eta0, width, sd, nuisance[1], prior);
    drawn_kappa = predcp_resnet_kappa(layer_draw, v, eta0, width, sd, nuisance[1]);
  }}
  {_by_family(_overloads)}
}}
"""
