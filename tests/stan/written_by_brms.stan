// generated with brms 2.23.0
functions {
 /* compute correlated group-level effects
  * Args:
  *   z: matrix of unscaled group-level effects
  *   SD: vector of standard deviation parameters
  *   L: cholesky factor correlation matrix
  * Returns:
  *   matrix of scaled group-level effects
  */
  matrix scale_r_cor(matrix z, vector SD, matrix L) {
    // r is stored in another dimension order than z
    return transpose(diag_pre_multiply(SD, L) * z);
  }
  #include predcp.stanfunctions
}
data {
  int<lower=1> N;  // total number of observations
  array[N] int Y;  // response variable
  int<lower=1> K;  // number of population-level effects
  matrix[N, K] X;  // population-level design matrix
  int<lower=1> Kc;  // number of population-level effects after centering
  // data for splines
  int Ks;  // number of linear effects
  matrix[N, Ks] Xs;  // design matrix for the linear effects
  // data for spline 1
  int nb_1;  // number of bases
  array[nb_1] int knots_1;  // number of knots
  // basis function matrices
  matrix[N, knots_1[1]] Zs_1_1;
  // data for spline 2
  int nb_2;  // number of bases
  array[nb_2] int knots_2;  // number of knots
  // basis function matrices
  matrix[N, knots_2[1]] Zs_2_1;
  // data for spline 3
  int nb_3;  // number of bases
  array[nb_3] int knots_3;  // number of knots
  // basis function matrices
  matrix[N, knots_3[1]] Zs_3_1;
  // data for spline 4
  int nb_4;  // number of bases
  array[nb_4] int knots_4;  // number of knots
  // basis function matrices
  matrix[N, knots_4[1]] Zs_4_1;
  vector[N] offsets;
  // data for group-level effects of ID 1
  int<lower=1> N_1;  // number of grouping levels
  int<lower=1> M_1;  // number of coefficients per level
  array[N] int<lower=1> J_1;  // grouping indicator per observation
  // group-level predictor values
  vector[N] Z_1_1;
  vector[N] Z_1_2;
  int<lower=1> NC_1;  // number of group-level correlations
  // data for group-level effects of ID 2
  int<lower=1> N_2;  // number of grouping levels
  int<lower=1> M_2;  // number of coefficients per level
  array[N] int<lower=1> J_2;  // grouping indicator per observation
  // group-level predictor values
  vector[N] Z_2_1;
  int prior_only;  // should the likelihood be ignored?
  vector[1] belief_2_median;
  vector[6] budget_means_b;
  vector[4] budget_means_bs;
  matrix[9, 2] budget_S;
  vector[2] budget_shifted_means;
  vector[7] budget_mean_v;
  vector[7] budget_a;
  vector[7] budget_unit;
  vector[120] budget_known;
  matrix[9, 8] budget_M;
  array[8] int budget_term;
  vector[8] budget_information;
  matrix[9, 1] budget_A;
  vector[1] budget_centre;
  matrix[1, 1] budget_scale;
}
transformed data {
  matrix[N, Kc] Xc;  // centered version of X without an intercept
  vector[Kc] means_X;  // column means of X before centering
  for (i in 2:K) {
    means_X[i - 1] = mean(X[, i]);
    Xc[, i - 1] = X[, i] - means_X[i - 1];
  }
}
parameters {
  real par_b_1;
  // parameters for spline 1
  // standardized penalized spline coefficients
  vector[knots_1[1]] zs_1_1;
  // parameters for spline 2
  // standardized penalized spline coefficients
  vector[knots_2[1]] zs_2_1;
  // parameters for spline 3
  // standardized penalized spline coefficients
  vector[knots_3[1]] zs_3_1;
  // parameters for spline 4
  // standardized penalized spline coefficients
  vector[knots_4[1]] zs_4_1;
  real<lower=0> shape;  // shape parameter
  matrix[M_1, N_1] z_1;  // standardized group-level effects
  cholesky_factor_corr[M_1] L_1;  // cholesky factor of correlation matrix
  vector<lower=0>[M_2] sd_2;  // group-level standard deviations
  array[M_2] vector[N_2] z_2;  // standardized group-level effects
  real<offset=-5.65093> belief_2_log;
  vector<multiplier=belief_2_median>[1] belief_2_b;
  vector[7] budget_z;
  vector<multiplier=predcp_coefficients_multiplier(predcp_sds(budget_z, budget_unit)[7], budget_information * (1 - prior_only))>[8] budget_e;
  vector<offset=budget_centre, multiplier=0.22>[1] budget_level;
}
transformed parameters {
  vector[Kc] b;  // regression coefficients
  real Intercept;  // temporary intercept for centered predictors
  vector[Ks] bs;  // unpenalized spline coefficients
  vector<lower=0>[nb_1] sds_1;  // SDs of penalized spline coefficients
  // penalized spline coefficients
  vector[knots_1[1]] s_1_1;
  vector<lower=0>[nb_2] sds_2;  // SDs of penalized spline coefficients
  // penalized spline coefficients
  vector[knots_2[1]] s_2_1;
  vector<lower=0>[nb_3] sds_3;  // SDs of penalized spline coefficients
  // penalized spline coefficients
  vector[knots_3[1]] s_3_1;
  vector<lower=0>[nb_4] sds_4;  // SDs of penalized spline coefficients
  // penalized spline coefficients
  vector[knots_4[1]] s_4_1;
  vector<lower=0>[M_1] sd_1;  // group-level standard deviations
  matrix[N_1, M_1] r_1;  // actual group-level effects
  // using vectors speeds up indexing in loops
  vector[N_1] r_1_1;
  vector[N_1] r_1_2;
  vector[N_2] r_2_1;  // actual group-level effects
  // prior contributions to the log posterior
  real lprior = 0;
  real belief_2_sd = exp(belief_2_log);
  vector[7] budget = predcp_sds(budget_z, budget_unit);
  real budget_total_sd = predcp_total_sd(budget, budget_mean_v);
  real coefficients_sd = budget[7];
  vector[9] budget_b = budget_M * budget_e + budget_A * budget_level;
  b[2] = belief_2_b[1];
  b[3] = budget_b[2];
  b[4] = budget_b[3];
  b[5] = budget_b[4];
  b[6] = budget_b[5];
  b[1] = par_b_1;
  Intercept = budget_b[1];
  bs[1] = budget_b[6];
  bs[2] = budget_b[7];
  bs[3] = budget_b[8];
  bs[4] = budget_b[9];
  sds_1 = segment(budget, 6 - 1 * is_nan(sds_1[1]) - 1 * is_nan(sds_2[1]) -     1 * is_nan(sds_3[1]), 1);
  sds_2 = segment(budget, 6 - 1 * is_nan(sds_1[1]) - 1 * is_nan(sds_2[1]) -     1 * is_nan(sds_3[1]), 1);
  sds_3 = segment(budget, 6 - 1 * is_nan(sds_1[1]) - 1 * is_nan(sds_2[1]) -     1 * is_nan(sds_3[1]), 1);
  sds_4 = segment(budget, 6 - 1 * is_nan(sds_1[1]) - 1 * is_nan(sds_2[1]) -     1 * is_nan(sds_3[1]), 1);
  sd_1[1] = budget[1];
  sd_1[2] = budget[2];
  // compute penalized spline coefficients
  s_1_1 = sds_1[1] * zs_1_1;
  // compute penalized spline coefficients
  s_2_1 = sds_2[1] * zs_2_1;
  // compute penalized spline coefficients
  s_3_1 = sds_3[1] * zs_3_1;
  // compute penalized spline coefficients
  s_4_1 = sds_4[1] * zs_4_1;
  // compute actual group-level effects
  r_1 = scale_r_cor(z_1, sd_1, L_1);
  r_1_1 = r_1[, 1];
  r_1_2 = r_1[, 2];
  r_2_1 = (sd_2[1] * (z_2[1]));
  lprior += predcp_dispersion_lpdf(shape | -0.5, 0.443895)
    - 1 * predcp_dispersion_lccdf(0 | -0.5, 0.443895);
  lprior += lkj_corr_cholesky_lpdf(L_1 | 1);
  lprior += lognormal_lpdf(sd_2[1] | -1.67974, 0.451294);
  lprior += lognormal_lpdf(belief_2_sd | -5.65093, 0.204769);
  if (abs(sd_1[1] - budget[1]) > 0 || abs(sd_1[2] - budget[2]) > 0 || abs(sds_1[1] - budget[3]) > 0 || abs(sds_2[1] - budget[4]) > 0 || abs(sds_3[1] - budget[5]) > 0 || abs(sds_4[1] - budget[6]) > 0 || abs(Intercept - budget_b[1]) > 0) reject("Pass brm both the prior and the stanvars that predcp_prior gave for this formula");
  vector[9] budget_shift = budget_S * [b[1], b[2]]';
  Intercept += budget_shift[1];
  b[3] += budget_shift[2];
  b[4] += budget_shift[3];
  b[5] += budget_shift[4];
  b[6] += budget_shift[5];
  bs[1] += budget_shift[6];
  bs[2] += budget_shift[7];
  bs[3] += budget_shift[8];
  bs[4] += budget_shift[9];
  real budget_total_lprior = predcp_total_lpdf(budget_total_sd | 0.443895);
  lprior += budget_total_lprior + predcp_shares_lpdf(budget | budget_mean_v, budget_a);
  lprior += student_t_lpdf(Intercept + dot_product(budget_means_b - means_X, b) + dot_product(budget_means_bs, bs) | 3, budget_centre[1], budget_scale[1, 1]);
}
model {
  target += belief_2_log + normal_lpdf(belief_2_b | 0, belief_2_sd / 0.00351424 * belief_2_median);
  target += predcp_sds_log_det(budget_z, budget_unit);
  target += predcp_coefficients_lpdf(budget_e | budget_term, coefficients_sd);
  if (!prior_only && shape > 1e10) target += negative_infinity();  // No digits are left.
  // likelihood including constants
  if (!prior_only) {
    // initialize linear predictor term
    vector[N] mu = rep_vector(0.0, N);
    mu += Intercept + Xs * bs + Zs_1_1 * s_1_1 + Zs_2_1 * s_2_1 + Zs_3_1 * s_3_1 + Zs_4_1 * s_4_1 + offsets;
    for (n in 1:N) {
      // add more terms to the linear predictor
      mu[n] += r_1_1[J_1[n]] * Z_1_1[n] + r_1_2[J_1[n]] * Z_1_2[n] + r_2_1[J_2[n]] * Z_2_1[n];
    }
    target += neg_binomial_2_log_glm_lpmf(Y | Xc, mu, b, shape);
  }
  // priors including constants
  target += lprior;
  target += std_normal_lpdf(zs_1_1);
  target += std_normal_lpdf(zs_2_1);
  target += std_normal_lpdf(zs_3_1);
  target += std_normal_lpdf(zs_4_1);
  target += std_normal_lpdf(to_vector(z_1));
  target += std_normal_lpdf(z_2[1]);
}
generated quantities {
  // actual population-level intercept
  real b_Intercept = Intercept - dot_product(means_X, b);
  // compute group-level correlations
  corr_matrix[M_1] Cor_1 = multiply_lower_tri_self_transpose(L_1);
  vector<lower=-1,upper=1>[NC_1] cor_1;
  // additionally sample draws from priors
  real prior_shape = predcp_dispersion_rng(-0.5,0.443895);
  real prior_cor_1 = lkj_corr_rng(M_1,1)[1, 2];
  real prior_sd_2__1 = lognormal_rng(-1.67974,0.451294);
  vector[7] budget_shares = square(budget / budget_total_sd) .* budget_mean_v;
  real share_sd_g__Intercept = budget_shares[1];
  real share_sd_g__u = budget_shares[2];
  real share_sds_suhp_1 = budget_shares[3];
  real share_sds_suhq_1 = budget_shares[4];
  real share_sds_suhr_1 = budget_shares[5];
  real share_sds_suhs_1 = budget_shares[6];
  real share_coefficients_sd = budget_shares[7];
  vector[7] budget_concentration = budget_a;
  real budget_shares_lprior = dirichlet_lpdf(budget_shares | budget_a);
  real budget_prior_total_sd = predcp_total_rng(0.443895);
  vector[7] budget_prior_shares = dirichlet_rng(budget_a);
  real budget_kappa = predcp_neg_binomial_2_log_kappa(budget_total_sd, 1, budget_known + 1.50463, shape);
  real budget_prior_kappa = predcp_neg_binomial_2_log_kappa(budget_prior_total_sd, 1, budget_known + 1.50463, shape);
  real budget_r2 = inv(1 + 0.5 / budget_kappa);
  // extract upper diagonal of correlation matrix
  for (k in 1:M_1) {
    for (j in 1:(k - 1)) {
      cor_1[choose(k - 1, 2) + j] = Cor_1[j, k];
    }
  }
  // use rejection sampling for truncated priors
  while (prior_shape < 0) {
    prior_shape = predcp_dispersion_rng(-0.5,0.443895);
  }
  while (prior_sd_2__1 < 0) {
    prior_sd_2__1 = lognormal_rng(-1.67974,0.451294);
  }
}
