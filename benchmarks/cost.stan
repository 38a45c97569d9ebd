// The models of benchmarks/stan.py, in one program so that it compiles once. The data are simulated here.
functions {
  #include predcp.stanfunctions
}
data {
  int N;
  int D;
  int<lower=1, upper=4> family;  // Normal, Bernoulli, Poisson, negative binomial.
  int exposure;
  int horseshoe;  // Or else fixed effects and a varying intercept.
  int<lower=0, upper=2> prior;  // The usual one, the KL curve, or a prior that visits no row.
}
transformed data {
  int J = horseshoe ? 0 : 50;
  matrix[N, D] X;
  vector[N] real_y;
  vector[exposure ? N : 0] log_exposure;
  array[N] int y;
  array[N] int group;
  for (n in 1 : N) {
    X[n] = to_row_vector(normal_rng(rep_vector(0, D), 1));
    real_y[n] = normal_rng(X[n, 1] / 2 - 0.5, 1);
    y[n] = family == 2 ? real_y[n] > 0 : poisson_log_rng(real_y[n]);
    group[n] = 1 + n % 50;
    if (exposure) {
      log_exposure[n] = normal_rng(0, 0.5);
    }
  }
  matrix[N, horseshoe && prior == 1 ? D : 0] X2 = square(X[ : , 1 : (horseshoe && prior == 1 ? D : 0)]);
  row_vector[D] mean_X2 = rep_row_vector(1.0 / N, N) * square(X);
  row_vector[D] mean_X = rep_row_vector(1.0 / N, N) * X;
  real log_mean_exposure = exposure ? log(mean(exp(log_exposure))) : 0;
  vector[3] kappa_prior = predcp_kappa_r2(0.5, 0.5);
}
parameters {
  real intercept;
  real<lower=0> total_sd;
  real<lower=0> nuisance;
  real<lower=0> slab_variance;
  vector[D] z;
  vector<lower=0>[horseshoe ? D : 0] lambda;
  vector[J] u;
}
model {
  real mean_v = horseshoe ? mean_X2 * square(lambda) : 1;
  real sd = total_sd / sqrt(mean_v) / 2;
  vector[D] beta = z / 2;
  vector[exposure || !horseshoe ? N : 1] eta0 = rep_vector(intercept, exposure || !horseshoe ? N : 1);
  if (exposure) {
    eta0 += log_exposure;
  }
  if (horseshoe) {
    beta = z .* inv_sqrt(inv_square(sd * lambda) + 1 / slab_variance);
  } else {
    eta0 += X * beta;
  }

  if (prior == 0) {
    sd ~ cauchy(0, 1);
  } else if (prior == 1) {
    vector[horseshoe ? N : 1] v;
    if (horseshoe) {
      v = X2 * square(lambda);
    } else {
      v[1] = 1;
    }
    if (family == 1) {
      sd ~ predcp_normal(v, nuisance, kappa_prior);
    } else if (family == 2) {
      sd ~ predcp_bernoulli_logit(v, eta0, kappa_prior);
    } else if (family == 3) {
      sd ~ predcp_poisson_log(v, eta0, kappa_prior);
    } else {
      sd ~ predcp_neg_binomial_2_log(v, eta0, nuisance, kappa_prior);
    }
  } else {
    real typical = intercept + log_mean_exposure + (horseshoe ? 0 : mean_X * beta);
    real w = family == 1 ? inv_square(nuisance)
             : family == 2 ? inv_logit(typical) * inv_logit(-typical)
             : family == 3 ? exp(typical) : nuisance * inv_logit(typical - log(nuisance));
    sd ~ predcp_fisher(mean_v, w, kappa_prior);
  }
  intercept ~ normal(0, 2);
  nuisance ~ gamma(2, 1);
  slab_variance ~ inv_gamma(2, 8);
  z ~ std_normal();
  u ~ std_normal();
  lambda ~ cauchy(0, 1);

  // The likelihood as it is fastest: Stan's own GLM functions, wherever the predictor allows them.
  if (!horseshoe) {
    vector[J] effects = sd * u;
    vector[N] eta = eta0 + effects[group];
    if (family == 1) {
      real_y ~ normal(eta, nuisance);
    } else if (family == 2) {
      y ~ bernoulli_logit(eta);
    } else if (family == 3) {
      y ~ poisson_log(eta);
    } else {
      y ~ neg_binomial_2_log(eta, nuisance);
    }
  } else if (exposure && family == 3) {
    y ~ poisson_log_glm(X, eta0, beta);
  } else if (exposure) {
    y ~ neg_binomial_2_log_glm(X, eta0, beta, nuisance);
  } else if (family == 1) {
    real_y ~ normal_id_glm(X, intercept, beta, nuisance);
  } else if (family == 2) {
    y ~ bernoulli_logit_glm(X, intercept, beta);
  } else if (family == 3) {
    y ~ poisson_log_glm(X, intercept, beta);
  } else {
    y ~ neg_binomial_2_log_glm(X, intercept, beta, nuisance);
  }
}
