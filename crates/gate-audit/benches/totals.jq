# Computes the totals of `gatehouse audit` for a ledger with one loop and one score check, without verifying hashes.
reduce inputs as $entry (
  {gates: {}, codes: {}, phases: {}, days: {}, tokens: 0, accepted_steps: 0, lowering_steps: 0};
  reduce $entry.gates[] as $gate (.; .gates[$gate] += 1)
  | .codes[$entry.code | tostring] += 1
  | .phases[$entry.phase] += 1
  | .days[$entry.time / 86400000 | floor | tostring] += 1
  | if $entry.usage then .tokens += $entry.usage.input_tokens else . end
  | if $entry.event.type == "started" then
      .baseline = $entry.event.baseline.measures[0].value | .final = .baseline
    elif $entry.event.kept then
      $entry.event.trial.measures[0].value as $score
      | .accepted_steps += 1
      | if $score < .final then .lowering_steps += 1 else . end
      | .final = $score
    else . end
)
