# shellcheck shell=bash
# Bash completion for som and somd. Commands and options are parsed from their --help output.

# Parses --help into the caller's `commands`, `options`, `positionals` and `option_placeholders`.
_somd_read_help() {
  local names name placeholder
  commands=()
  while read -r names placeholder; do
    for name in ${names//,/ }; do
      case $name in
        -*) options+=("$name") && option_placeholders[$name]=${placeholder#\[*\]} ;;
        [[:lower:]]*) commands+=("$name") ;;
        *) positionals+=("${placeholder:-$name}") ;;
      esac
    done
  done < <("$@" --help 2>/dev/null | sed -nE '/^  [^ ]/ { s/^  //; s/(  | \(Env:).*//; p }')
}

# Sets the caller's `candidates` to the values of placeholder $1, such as rect|hex or {text,json}.
# For FILE and DIR, enables path completion instead.
_somd_expand_placeholder() {
  if [[ $1 == COL* ]]; then
    return # Even COL=none|log starts with a column name.
  elif [[ $1 =~ \{(.*)\} || $1 =~ (.*\|.*) ]]; then
    mapfile -t candidates < <(tr ',|' '\n' <<<"${BASH_REMATCH[1]}" | grep -v '[[:upper:]]')
  elif [[ $1 == FILE* ]]; then
    compopt -o default 2>/dev/null
  elif [[ $1 == DIR* ]]; then
    compopt -o dirnames 2>/dev/null
  fi
}

_somd_complete() {
  local program=${1/#\~/$HOME} prefix=$2 pending_placeholder='' positional_index=0 word
  local commands=() options=() positionals=() candidates=()
  local -A option_placeholders=()
  _somd_read_help "$program"

  # Bash splits --server=host:port at = and :, so the line is split again at spaces only.
  local line_words=()
  read -ra line_words <<<"${COMP_LINE:0:COMP_POINT}."
  for word in "${line_words[@]:1:${#line_words[@]}-2}"; do
    if [[ $pending_placeholder ]]; then
      pending_placeholder=
    elif [[ $word == -?* ]]; then
      pending_placeholder=${option_placeholders[$word]:-}
    elif [[ " ${commands[*]} " == *" $word "* ]]; then
      _somd_read_help "$program" "$word"
    else
      ((++positional_index))
    fi
  done

  word=${line_words[-1]}
  if [[ $pending_placeholder ]]; then
    _somd_expand_placeholder "$pending_placeholder"
  elif [[ $word == --*=* ]]; then
    _somd_expand_placeholder "${option_placeholders[${word%%=*}]:-}"
  elif [[ $word == -* ]] || ((${#commands[@]} + ${#positionals[@]} == 0)); then
    candidates=("${options[@]}")
  else
    candidates=("${commands[@]}")
    _somd_expand_placeholder "${positionals[positional_index]:-}"
  fi
  mapfile -t COMPREPLY < <(compgen -W "${candidates[*]}" -- "$prefix")
}

complete -F _somd_complete som somd
