unsigned hash(unsigned key, unsigned seed) {
  unsigned h = key * 0x9E3779B1u + seed;
  h ^= h >> 15;
  h = (h << 13 | h >> 19) * 0x2C1B3C6Du;
  return h ^ h >> 16;
}
