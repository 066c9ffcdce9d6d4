#!/bin/sh
# Stands in for another platform's archiver where nothing is linked: the library that it makes is empty.
for argument; do
    case "$argument" in
        *.a | *.lib) : > "${argument#-out:}" ;;
    esac
done
