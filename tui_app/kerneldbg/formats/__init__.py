"""From files to traces, and back."""

# Every reader may meet a compiler's own ops and conventions.
import kerneldbg.compilers  # noqa: F401
