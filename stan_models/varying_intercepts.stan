// A normal model with an intercept for each group. For a varying intercept, v is 1.
functions {
  #include predcp.stanfunctions
}
data {
  int<lower=1> N;
  int<lower=1> J;
  array[N] int<lower=1, upper=J> group;
  vector[N] y;
}
transformed data {
  vector[3] kappa_prior = predcp_kappa_r2(0.5, 0.5);
}
parameters {
  real intercept;
  real<lower=0> sigma;
  real<lower=0> sd_group;
  vector[J] z;
}
transformed parameters {
  vector[J] group_mean = intercept + sd_group * z;
  real lprior = predcp_normal_lpdf(sd_group | 1, sigma, kappa_prior) + normal_lpdf(intercept | 0, 5)
                + exponential_lpdf(sigma | 1);
}
model {
  target += lprior;
  z ~ std_normal();
  y ~ normal(group_mean[group], sigma);
}
generated quantities {
  real kappa = predcp_normal_kappa(sd_group, 1, sigma);
  vector[N] log_lik;
  for (n in 1 : N) {
    log_lik[n] = normal_lpdf(y[n] | group_mean[group[n]], sigma);
  }
}
