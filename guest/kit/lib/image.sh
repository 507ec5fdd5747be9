# shellcheck shell=bash
# Reads the config of the container image that the root was made from. Its files, and the settings'
# that override them, are lists of words that each end in NUL.

IMAGE=/.hearth-image
DEFAULT_PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

# Sets $word to the first word of the image's file $1, or else to $2.
image_word() {
  word=
  [ -f "$IMAGE/$1" ] && IFS= read -r -d '' word <"$IMAGE/$1"
  word=${word:-$2}
}

# Runs the command after $1, with the words of file $1 added to its arguments.
with_words() {
  local file=$1 next
  shift
  [ -f "$file" ] && while IFS= read -r -d '' next; do set -- "$@" "$next"; done <"$file"
  "$@"
}

# Becomes the program $1, with the image's Env. What a login has set to say who it is stays.
exec_in_image() {
  local variable
  set -- "HOME=$HOME" "USER=$USER" "LOGNAME=$LOGNAME" "SHELL=$SHELL" ${TERM:+"TERM=$TERM"} "$@"
  [ -f $IMAGE/env ] && while IFS= read -r -d '' variable; do set -- "$variable" "$@"; done <$IMAGE/env
  exec $BUSYBOX env -- "$@"
}

# Alpine's and BusyBox's images have an init, but none of the scripts that it would run.
has_own_init() {
  [ -x /sbin/init ] || return
  [ -d $IMAGE ] && [ /sbin/init -ef /bin/busybox ] || return 0
  [ -x /sbin/openrc ] || [ -x /etc/init.d/rcS ]
}
