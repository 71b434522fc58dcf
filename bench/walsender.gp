# Usage: gnuplot -c walsender.gp SAMPLES CHART
#
# A sample has the name of a load, and stock's CPU time over ours.

set terminal svg size 800, 380 font 'sans-serif,13' background 'white' noenhanced
set output ARG2
set title "A walsender that catches up: stock PostgreSQL's CPU time over ours"

stats ARG1 using 2 nooutput
unset key
set border 3
set tics nomirror
set ytics scale 0
set grid xtics linecolor '#cccccc'
set xrange [0:STATS_max * 1.12]
set yrange [STATS_records - 0.4:-0.6]
set arrow from 1, graph 0 to 1, graph 1 nohead front dashtype 2 linecolor '#c0504d'
set style fill solid noborder

plot ARG1 using ($2 / 2):0:($2 / 2):(0.32):ytic(1) with boxxyerror linecolor '#336791', \
	'' using 2:0:(sprintf('%.1f', $2)) with labels left offset 0.5, 0
