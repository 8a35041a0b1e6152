float gelu_tanh(float x) {
  return 0.5f * x * (1 + __builtin_tanhf(0.7978846f * (x + 0.044715f * x * x * x)));
}
