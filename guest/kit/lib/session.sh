# shellcheck shell=bash disable=SC1091
# Starts a session in a container image's root, with the image's Env. dropbear sets a PATH of its own,
# so each key names this as its command. The shell is no login shell, since /etc/profile would reset PATH.

. /.hearth/lib/common.sh
. /.hearth/lib/image.sh

[ -n "$SSH_ORIGINAL_COMMAND" ] && set -- -c "$SSH_ORIGINAL_COMMAND"
unset SSH_ORIGINAL_COMMAND
exec_in_image "$SHELL" "$@"
