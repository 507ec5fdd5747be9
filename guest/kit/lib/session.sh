# shellcheck shell=sh
# Each of hearth's SSH keys names this as its command, in a root that was made from a container image.
exec /.hearth/bin/hearth-native guest ssh-session
