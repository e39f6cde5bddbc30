#!/usr/bin/env bash
# Trains and tests with HTK. It stops at the first error, and can be run again.
set -euo pipefail
cd "$(dirname "$0")"

mixture_sizes="@SIZES@"
variance_floor=@FLOOR@ # as a share of the variance of all training frames
insertion_penalty=@PENALTY@ # lower finds fewer calls

for tool in HCopy HCompV HInit HRest HHEd HVite HResults; do
    command -v $tool >/dev/null || { echo "HTK's $tool is not on PATH" >&2; exit 1; }
done
rm -rf hmm rec.mlf results.txt
mkdir -p feat hmm/flat hmm/models

if [ -f hcopy.cfg ]; then
    echo "Making features"
    HCopy -C hcopy.cfg -S code.scp
fi

echo "Training"
HCompV -f $variance_floor -v 0.0001 -m -S train.scp -M hmm/flat proto
cat options hmm/flat/vFloors >hmm/macros
reestimate() {
    HRest -m 1 -i 8 -w 2 -H hmm/macros -S "tokens/$1.scp" -M hmm/models "hmm/models/$1"
}
for name in $(cat hmmlist); do
    HInit -m 1 -i 10 -H hmm/macros -S "tokens/$name.scp" -M hmm/models "protos/$name"
    reestimate "$name"
done

for size in $mixture_sizes; do
    echo "Splitting into $size components"
    HHEd -H hmm/macros -d hmm/models -M hmm/models "mix/$size.hed" "mix/$size.list"
    for name in $(cat "mix/$size.list"); do
        reestimate "$name"
    done
done
HHEd -H hmm/macros -d hmm/models -w hmm/hmmdefs empty.hed hmmlist

if [ -s test.scp ]; then
    echo "Decoding"
    HVite -H hmm/hmmdefs -S test.scp -l '*' -i rec.mlf -p $insertion_penalty -w wdnet dict hmmlist
    # HVite leaves out a file that it cannot decode, and HResults would not miss it.
    decoded=$(grep -c '\.rec"$' rec.mlf || true)
    expected=$(grep -c . test.scp)
    if [ "$decoded" -ne "$expected" ]; then
        echo "HVite decoded only $decoded of $expected test files" >&2
        exit 1
    fi
    HResults -e '???' sil -I ref.mlf hmmlist rec.mlf | tee results.txt
fi
cat notes.txt
