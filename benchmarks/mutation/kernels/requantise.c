// sums=i32[37] y=out:i8[37]
void requantise(const int *restrict sums, signed char *restrict y) {
  for (long i = 0; i < 37; i++) {
    long scaled = (sums[i] * 1187L + 32768) >> 16;
    y[i] = scaled < -128 ? -128 : scaled > 127 ? 127 : scaled;
  }
}
