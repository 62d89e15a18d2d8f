# shellcheck shell=bash
# Helpers for the tests in this directory, which scripts/check-packages runs.

source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/common.sh"

readonly repository_root=$PWD
temp_directory=$(mktemp -d)
cd "$temp_directory" || exit

cleanup() {
  for job in $(jobs -rp); do kill "$job"; done
  wait
  rm -rf "$temp_directory"
}
trap cleanup EXIT

# assert_equal DESCRIPTION ACTUAL EXPECTED
assert_equal() {
  [[ $2 == "$3" ]] || exit_with_error "$1: expected \"$3\", got \"$2\""
  echo "ok: $1"
}

# wait_until COMMAND...: polls until COMMAND succeeds. Fails after 60 seconds, or when the most
# recent background job exits.
wait_until() {
  local deadline=$((SECONDS + 60))
  until "$@" &>/dev/null; do
    if ((SECONDS > deadline)) || ! kill -0 $! 2>/dev/null; then
      exit_with_error "timeout or background job exit while waiting for: $*"
    fi
    sleep 0.2
  done
}

install_debs() {
  apt-get update -qq
  apt-get install -qq --yes --no-install-recommends "$@" >/dev/null
}

# start_somd COMMAND...: starts a server on a free port and exports its address as SOM_SERVER.
start_somd() {
  : >somd.log
  "$@" --listen 127.0.0.1:0 2>somd.log &
  wait_until grep 'listening on' somd.log
  SOM_SERVER=$(grep -oP 'listening on \K\S+' somd.log)
  export SOM_SERVER
}

score_wines() {
  som score wine - <"$repository_root/scripts/data/wine.csv"
}

# Trains on cultivars A and B, and checks that the model flags under 10% of their rows and over 50%
# of cultivar C. Writes the scores to scores.csv.
run_smoke_test() {
  grep -v ^C, "$repository_root/scripts/data/wine.csv" |
    som train wine - --label cultivar --false-alarm-rate 0.05
  score_wines >scores.csv
  cut -d, -f1 "$repository_root/scripts/data/wine.csv" | paste -d, - scores.csv | awk -F, '
    NR > 1 { is_unseen = $1 == "C"; row_count[is_unseen]++; flagged_count[is_unseen] += $4 == "true" }
    END {
      printf "flagged: %d of %d training rows, %d of %d unseen rows\n",
        flagged_count[0], row_count[0], flagged_count[1], row_count[1]
      exit !(flagged_count[0] < 0.1 * row_count[0] && flagged_count[1] > 0.5 * row_count[1])
    }'
}

assert_scores_unchanged() {
  assert_equal "scores are unchanged $1" "$(score_wines)" "$(<scores.csv)"
}
