"""Work on graphs in memory: conversion from other libraries, couplings, colours and copies."""
