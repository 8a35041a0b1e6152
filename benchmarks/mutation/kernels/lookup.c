// table=f32[500] places=i32[21] y=out:f32[21]
void lookup(const float *restrict table, const int *restrict places, float *restrict y) {
  for (long i = 0; i < 21; i++)
    y[i] = table[places[i]];
}
