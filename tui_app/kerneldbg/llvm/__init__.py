"""LLVM IR as syntax: `parser.parse` reads text into `model`, and `writer.write` spells it again."""
