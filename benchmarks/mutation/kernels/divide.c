int divide(int x, int y) {
  int quotient = x / y;
  if (x % y != 0 && (x ^ y) < 0)
    quotient -= 1;
  return quotient;
}
