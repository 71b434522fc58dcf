# Usage: gnuplot -c timeline.gp SAMPLES CHART
#
# A sample has its first and last second, whether decoding was on, MB of WAL a
# second, and transactions a second.

samples = ARG1
stats samples using 2 name 'all' nooutput
stats samples using ($3 > 0 ? $1 : NaN):2 name 'on' nooutput

set terminal svg size 800, 480 font 'sans-serif,13' background 'white'
set output ARG2
set multiplot layout 2, 1 title 'Updates of wide rows by four clients, with no restart'

unset key
set border 3
set tics nomirror
set grid ytics linecolor '#cccccc'
set lmargin 11
set xrange [0:all_max]
set yrange [0:*]
set offsets 0, 0, graph 0.15, 0
set object rectangle from on_min_x, graph 0 to on_max_y, graph 1 \
	behind fillcolor '#e8f0f8' fillstyle solid noborder

set label 1 'logical_toggle_enable()' at on_min_x, graph 0.93 right offset -0.5, 0 noenhanced
set label 2 'logical_toggle_disable()' at on_max_y, graph 0.93 left offset 0.5, 0 noenhanced
set ylabel 'WAL, MB/s'
plot samples using (($1 + $2) / 2):4 with lines linewidth 2 linecolor '#c0504d'

unset label
set ylabel 'Transactions/s'
set xlabel 'Seconds'
plot samples using (($1 + $2) / 2):5 with lines linewidth 2 linecolor '#336791'

unset multiplot
