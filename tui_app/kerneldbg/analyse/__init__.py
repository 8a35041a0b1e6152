"""Why a stage is wrong: proof, explanation, reduction, stepping and diagnoses."""
