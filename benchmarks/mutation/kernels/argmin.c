// x=i32[45]
long argmin(const int *x) {
  long best = 0;
  for (long i = 1; i < 45; i++)
    if (x[i] < x[best])
      best = i;
  return best;
}
