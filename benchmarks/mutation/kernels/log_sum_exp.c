// x=f32[27]
float log_sum_exp(const float *x) {
  float largest = x[0], sum = 0;
  for (long i = 1; i < 27; i++)
    largest = __builtin_fmaxf(largest, x[i]);
  for (long i = 0; i < 27; i++)
    sum += __builtin_expf(x[i] - largest);
  return largest + __builtin_logf(sum);
}
