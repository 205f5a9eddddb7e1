"""Which method runs which program.

choice                           picks a method from what the program and the observable hold
method                           what a method is
graph_methods, circuit_methods   those for graph states and walks, and for any other program
components                       light cones or a state vector, for each part of a graph
all_pairs, chosen_pairs          run those parts and join their results
"""
