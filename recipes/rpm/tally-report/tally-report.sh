#!/bin/sh
for text in "${1:-/usr/share/tally}"/*.txt; do
    echo "${text##*/}: $(tally <"$text")"
done
