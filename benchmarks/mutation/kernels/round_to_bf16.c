// x=f32[39] y=out:i16[39]
void round_to_bf16(const unsigned *restrict x, unsigned short *restrict y) {
  for (long i = 0; i < 39; i++) {
    unsigned bits = x[i];
    unsigned rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    y[i] = (bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FC0 : rounded;
  }
}
