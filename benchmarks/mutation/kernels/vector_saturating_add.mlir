func.func @vector_saturating_add(%a: vector<16xi8>, %b: vector<16xi8>) -> vector<16xi8> {
  %low = arith.constant dense<-128> : vector<16xi16>
  %high = arith.constant dense<127> : vector<16xi16>
  %left = arith.extsi %a : vector<16xi8> to vector<16xi16>
  %right = arith.extsi %b : vector<16xi8> to vector<16xi16>
  %sum = arith.addi %left, %right : vector<16xi16>
  %above = arith.maxsi %sum, %low : vector<16xi16>
  %within = arith.minsi %above, %high : vector<16xi16>
  %y = arith.trunci %within : vector<16xi16> to vector<16xi8>
  return %y : vector<16xi8>
}
