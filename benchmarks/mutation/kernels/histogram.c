// pixels=i8[70] counts=inout:i32[16]
void histogram(const unsigned char *restrict pixels, unsigned *restrict counts) {
  for (long i = 0; i < 70; i++)
    counts[pixels[i] >> 4] += 1;
}
