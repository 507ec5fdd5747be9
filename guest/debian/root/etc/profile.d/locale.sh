# shellcheck shell=sh
# A login that does not pass through PAM gets no locale from /etc/locale.conf.
export LANG="${LANG:-C.UTF-8}"
